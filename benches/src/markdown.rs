//! Markdown tables on standard output: text on the left, figures on the right.

use std::fmt::Display;

/// Starts a table.
pub fn heading<const N: usize>(labels: [&str; N], columns: impl IntoIterator<Item: Display>) {
    let columns: Vec<_> = columns.into_iter().collect();
    println!();
    row(labels, &columns);
    println!("|{}{}", "---|".repeat(N), "--:|".repeat(columns.len()));
}

/// Prints a row.
pub fn row(labels: impl IntoIterator<Item: Display>, cells: impl IntoIterator<Item: Display>) {
    labels.into_iter().for_each(|label| print!("| {label} "));
    cells.into_iter().for_each(|cell| print!("| {cell} "));
    println!("|");
}

/// A measurement, without the digits that are only noise.
pub fn figure(value: f64) -> String {
    let decimals = match value {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}
