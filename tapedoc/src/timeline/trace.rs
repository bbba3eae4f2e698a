//! The Trace Event format, which Perfetto and Chrome open.

use std::io::{self, Write};

use serde_json::json;

use super::{Timeline, name};

impl Timeline {
    /// Writes a process for each rank, a slice for each event, and a flow for each message.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_trace(&self, mut out: impl Write) -> io::Result<()> {
        let microseconds = |nanoseconds: i128| nanoseconds as f64 / 1e3;
        let rank = |(lane, _): super::Spot| self.lanes[lane].rank;
        let processes = self.lanes.iter().map(|lane| {
            let cut = (lane.profile.dropped > 0).then(|| format!(" ({} later events left out)", lane.profile.dropped));
            let name = format!("rank {}{}", lane.rank, cut.unwrap_or_default());
            json!({"ph": "M", "name": "process_name", "pid": lane.rank, "tid": lane.rank, "args": {"name": name}})
        });
        let slices = self.spots().map(|spot| {
            let ([start, end], activity) = (self.span(spot), self.lanes[spot.0].activity(spot.1));
            json!({
                "ph": "X", "name": name(activity), "cat": activity.direction, "pid": rank(spot), "tid": rank(spot),
                "ts": microseconds(start), "dur": microseconds(end - start),
                "args": {"file": activity.site.file, "line": activity.site.line},
            })
        });
        let flows = self.messages.iter().enumerate().flat_map(|(id, &[send, receive])| {
            // A flow binds to the slice around its time, so it ends just inside the receive.
            let [start, end] = self.span(receive);
            [("s", send, self.span(send)[0]), ("f", receive, start.max(end - 1))].map(
                |(phase, spot, time)| {
                    json!({
                        "ph": phase, "name": "message", "cat": "message", "id": id, "bp": "e",
                        "pid": rank(spot), "tid": rank(spot), "ts": microseconds(time),
                    })
                },
            )
        });
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        for (index, event) in processes.chain(slices).chain(flows).enumerate() {
            write!(out, "{}\n{event}", if index > 0 { "," } else { "" })?;
        }
        writeln!(out, "\n]}}")
    }
}
