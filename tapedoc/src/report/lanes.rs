//! The timeline as a picture of bounded size. `tapedoc trace` has every event.

use std::io::{self, Write};
use std::time::Duration;

use super::escape;
use crate::timeline::{Lane, Timeline, name};

const MOST_LANES: usize = 32;
const MOST_ARROWS: usize = 400;
const LEFT: f64 = 60.0;
const WIDTH: f64 = 1060.0;
const LANE: f64 = 34.0;
const BAR: f64 = 16.0;
const TICKS: u32 = 5;

fn time(nanoseconds: i128) -> String {
    format!("{:.1?}", Duration::from_nanos(nanoseconds as u64))
}

pub(super) fn write(out: &mut impl Write, timeline: &Timeline) -> io::Result<()> {
    let lanes = &timeline.lanes[..timeline.lanes.len().min(MOST_LANES)];
    let total = timeline.spots().map(|spot| timeline.span(spot)[1]).max().unwrap_or(0).max(1);
    let x = |at: i128| LEFT + WIDTH * at as f64 / total as f64;
    let y = |lane: usize| LANE * (lane as f64 + 0.5);
    let bottom = LANE * lanes.len() as f64;
    writeln!(
        out,
        r#"<svg viewBox="0 0 {} {}" role="img" aria-label="timeline">"#,
        LEFT + WIDTH + 30.0,
        bottom + 20.0
    )?;
    writeln!(
        out,
        r#"<marker id="tip" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="7" markerHeight="7" orient="auto"><path d="M0 0L6 3L0 6z"/></marker>"#
    )?;
    for at in (0..=TICKS).map(|tick| total * i128::from(tick) / i128::from(TICKS)) {
        write!(out, r#"<path class="tick" d="M{:.1} 0V{bottom}"/>"#, x(at))?;
        writeln!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, x(at), bottom + 10.0, time(at))?;
    }
    for (index, lane) in lanes.iter().enumerate() {
        writeln!(out, r#"<text x="{}" y="{}">rank {}</text>"#, LEFT / 2.0 - 4.0, y(index), lane.rank)?;
        bars(out, lane, x, y(index) - BAR / 2.0)?;
    }
    let is_shown = |[send, receive]: &&[(usize, usize); 2]| send.0.max(receive.0) < lanes.len();
    let arrows = timeline.messages.iter().filter(is_shown);
    for &[send, receive] in arrows.step_by(timeline.messages.len().div_ceil(MOST_ARROWS).max(1)) {
        let (from, to) = (x(timeline.span(send)[0]), x(timeline.span(receive)[1]));
        writeln!(out, r#"<path class="arrow" d="M{from:.1} {}L{to:.1} {}"/>"#, y(send.0), y(receive.0))?;
    }
    writeln!(out, "</svg>")?;
    let key = ["forward", "reverse", "other"].map(|class| format!(r#"<i class="key {class}"></i>"#));
    write!(
        out,
        "<p>Time in communication: {}forward {}reverse {}replay or tangent. ",
        key[0], key[1], key[2]
    )?;
    let is_cut = timeline.lanes.len() > MOST_LANES || timeline.messages.len() > MOST_ARROWS;
    let rest = if is_cut {
        "Only some messages or ranks are drawn; <code>tapedoc trace</code> has all. "
    } else {
        ""
    };
    let is_full = timeline.lanes.iter().any(|lane| lane.profile.dropped > 0);
    let full = if is_full { "The profile filled up before the save." } else { "" };
    writeln!(out, "Arrows are messages. {rest}{full}</p>")
}

/// Leaves out an event that lies within the pixel that the one before it painted.
fn bars(out: &mut impl Write, lane: &Lane, x: impl Fn(i128) -> f64, top: f64) -> io::Result<()> {
    writeln!(out, r#"<rect class="idle" x="{LEFT}" y="{top}" width="{WIDTH}" height="{BAR}"/>"#)?;
    let mut painted = 0.0;
    for event in 0..lane.profile.events.len() {
        let ([start, end], activity) = (lane.span(event), lane.activity(event));
        if x(end) < painted {
            continue;
        }
        let left = x(start).max(painted);
        let width = (x(end) - left).max(1.0);
        painted = left + width;
        let class =
            ["forward", "reverse"].into_iter().find(|&class| class == activity.direction).unwrap_or("other");
        let place =
            (activity.site.line > 0).then(|| format!(" ({}:{})", activity.site.file, activity.site.line));
        let title =
            escape(&format!("{}{}: {}", name(activity), place.unwrap_or_default(), time(end - start)));
        write!(out, r#"<rect class="{class}" x="{left:.1}" y="{top}" width="{width:.1}" height="{BAR}">"#)?;
        writeln!(out, "<title>{title}</title></rect>")?;
    }
    Ok(())
}
