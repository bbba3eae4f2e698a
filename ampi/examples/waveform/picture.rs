//! Velocity models side by side, as a PNG: red is slow, white the background, and blue fast.

use std::fs::File;
use std::io;

use crate::BACKGROUND;
use crate::wave::{N, SPONGE};

const ZOOM: usize = 6;
const GAP: usize = 2;
const SIDE: usize = N - 2 * SPONGE;
/// The departure from the background that gets the full colour, in km/s.
const RANGE: f64 = 0.25;

fn colour(velocity: f64) -> [u8; 3] {
    let share = ((velocity - BACKGROUND) / RANGE).clamp(-1.0, 1.0);
    let full = if share > 0.0 { [33.0, 82.0, 160.0] } else { [178.0, 24.0, 43.0] };
    full.map(|full: f64| (247.0 + share.abs() * (full - 247.0)) as u8)
}

/// Leaves out the sponge, and draws the cells in `marks` black.
pub fn write(path: &str, models: [&[f64]; 2], marks: &[usize]) -> io::Result<()> {
    let (width, height) = ((2 * SIDE + GAP) * ZOOM, SIDE * ZOOM);
    let pixel = |index: usize| {
        let (column, row) = (index % width / ZOOM, index / width / ZOOM);
        let (panel, column) = (column / (SIDE + GAP), column % (SIDE + GAP));
        match (row + SPONGE) * N + column + SPONGE {
            _ if column >= SIDE => [128; 3],
            cell if marks.contains(&cell) => [0; 3],
            cell => colour(models[panel][cell]),
        }
    };
    let mut encoder = png::Encoder::new(File::create(path)?, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&(0..width * height).flat_map(pixel).collect::<Vec<_>>())?;
    Ok(writer.finish()?)
}
