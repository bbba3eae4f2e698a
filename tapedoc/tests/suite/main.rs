//! Tests of the `tapedoc` command and library.

mod check;
mod command;
mod damage;
mod diff;
mod exercise;
mod formats;
mod programs;
mod promise;
mod report;
mod scale;
mod support;
mod ties;
