//! Everything that can be done with a file's bytes. The fuzz target shares this with the tests.

use std::io::{Cursor, sink};

use tape::file::Part;
use tapedoc::render::{Csv, Dot, Json, Latex, Text};
use tapedoc::report::Report;
use tapedoc::row::{Selection, walk};
use tapedoc::timeline::Timeline;
use tapedoc::{Job, Sweep, diff, gradient, stats};

/// Corrects the checksums, going by `docs/file-format.md` alone, so that damage gets past them.
pub fn reseal(bytes: &mut [u8]) -> Option<()> {
    fn seal(bytes: &mut [u8], covered: std::ops::Range<usize>, at: usize) -> Option<()> {
        let sum = crc32fast::hash(bytes.get(covered)?);
        *bytes.get_mut(at..)?.first_chunk_mut()? = sum.to_le_bytes();
        Some(())
    }
    seal(bytes, 0..16, 16)?;
    let mut block = 20;
    loop {
        let length = |at: usize| Some(u64::from_le_bytes(*bytes.get(block + at..)?.first_chunk()?) as usize);
        let head = block + 29;
        let body = head.saturating_add(length(1)?);
        let end = body.saturating_add(length(9)?);
        let is_whole = seal(bytes, head..body, block + 17).and(seal(bytes, body..end, block + 21));
        seal(bytes, block..block + 25, block + 25).and(is_whole)?;
        block = end;
    }
}

/// What a program that loads the file can do with it.
fn replay(part: &Part) -> tape::Result<()> {
    let (own, tape) = (part.description(), part.load(1 << 20, |_| Ok(None))?);
    let (mut inputs, mut outputs) = (vec![1.5; own.end.inputs as usize], own.values.clone());
    let mut program = tape.compile()?;
    program.replay(&inputs, &mut outputs)?;
    program.reverse(&outputs, &mut inputs)
}

fn open(bytes: impl AsRef<[u8]> + Send + 'static) -> Option<Job> {
    let contents = tape::file::read("bytes", Cursor::new(bytes)).ok()?;
    // Compiling takes memory for unused ids too.
    contents
        .parts
        .iter()
        .filter(|part| part.description().end.id < 1 << 20)
        .for_each(|part| _ = replay(part));
    Job::of(vec![contents]).ok()
}

/// Runs every command, of which none may panic or hang. Tells whether the report could read the file.
pub fn exercise(bytes: Vec<u8>) -> bool {
    let Some(job) = open(bytes) else { return false };
    let sweep = Sweep { memory: 64 << 20, ..Sweep::default() };
    let all = Selection::default();
    let reverse = Selection { reverse: true, adjoints: Some(sweep.clone()), ..all.clone() };
    let _ = walk(&job, &all, &mut Json(sink()));
    let _ = walk(&job, &all, &mut Csv::new(sink()));
    let _ = walk(&job, &all, &mut Dot::new(sink()));
    let _ = walk(&job, &all, &mut Latex::new(sink(), &all, "bytes"));
    let _ = walk(&job, &reverse, &mut Text::new(sink(), &reverse, true));
    let _ = stats::gather(&job).map(|stats| stats.write_text(sink()));
    if let Err(error) = gradient::run(&job, &sweep, 0) {
        assert!(!error.to_string().contains("panicked"), "{error}");
    }
    let intact = open(include_bytes!("../tapes/branches.bin")).expect("it is intact");
    for other in [&job, &intact] {
        let _ = diff::run(&job, other).map(|diff| diff.write_text(sink(), true));
    }
    let _ = Timeline::of(&job).map(|timeline| timeline.write_trace(sink()));
    Report::of(&job).map(|report| report.write_html(sink())).is_ok()
}
