//! A bar chart of the time a gradient takes, one panel for each workload.

use std::path::Path;

use benches::Mode;
use benches::markdown::figure;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::runs::{Entrant, Results};

const OURS: RGBColor = RGBColor(0x1f, 0x6f, 0xb4);
const PEERS: RGBColor = RGBColor(0xa8, 0xad, 0xb3);
const FONT: (&str, u32) = ("sans-serif", 16);

fn bars(results: &Results) -> Vec<(String, f64, RGBColor)> {
    let bar = |(entrant, report): &(Entrant, benches::report::Report)| match entrant {
        Entrant::Ampi(Mode::Tape | Mode::Compiled | Mode::Steps) | Entrant::Pure => {
            Some((entrant.label(), report.best_ms, OURS))
        }
        Entrant::Peer { .. } => Some((entrant.label(), report.best_ms, PEERS)),
        _ => None,
    };
    let mut bars: Vec<_> = results.reports.iter().filter_map(bar).collect();
    bars.sort_by(|a, b| b.1.total_cmp(&a.1));
    bars
}

pub fn draw(results: &[Results], path: &Path) -> anyhow::Result<()> {
    let rows = results.len().div_ceil(2);
    let most_bars = results.iter().map(|results| bars(results).len()).max().unwrap_or(0);
    let height = 40 + rows * (50 + 24 * most_bars);
    let page = SVGBackend::new(path, (900, height as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let panels =
        page.titled("Milliseconds a gradient on one core (shorter is better)", ("sans-serif", 22))?;
    for (panel, results) in panels.split_evenly((rows, 2)).iter().zip(results) {
        let bars = bars(results);
        let longest = bars[0].1;
        // The negative part of the axis holds the names.
        let mut chart = ChartBuilder::on(panel)
            .caption(results.case.name.to_string(), ("sans-serif", 19))
            .margin(10)
            .build_cartesian_2d(-0.45 * longest..1.2 * longest, 0.0..bars.len() as f64)?;
        let text = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
        for (k, (label, ms, colour)) in bars.into_iter().enumerate() {
            let (y, gap) = (k as f64 + 0.5, 0.02 * longest);
            chart.draw_series([Rectangle::new([(0.0, y - 0.38), (ms, y + 0.38)], colour.filled())])?;
            chart.draw_series([
                Text::new(label, (-gap, y), text(HPos::Right)),
                Text::new(figure(ms), (ms + gap, y), text(HPos::Left)),
            ])?;
        }
    }
    Ok(page.present()?)
}
