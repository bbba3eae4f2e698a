//! Saving, loading, and files that are damaged.

use std::io::{Cursor, Write};
use std::rc::Rc;

use tape::external::{External, Flow, Handle, Operands};
use tape::file::{self, Attachment, DEFAULT_LOAD_LIMIT, Owner, Page, Part, Writer};
use tape::{Options, Recording, Tape, Var, section};

struct Double;

impl External for Double {
    fn name(&self) -> &str {
        "double"
    }

    fn pop(&self, flow: &mut Flow<'_>) -> tape::Result<()> {
        flow.write(&[2.0 * flow.to_vec()[0]]);
        Ok(())
    }

    fn describe(&self, _: &[u8]) -> Option<String> {
        Some("twice".into())
    }
}

/// 2 (x0 x1 + 40 x0^2) at (3, 5).
fn recorded(chunk_bytes: usize) -> Tape {
    let recording = Recording::with(&Options::default().chunk_bytes(chunk_bytes));
    let x = recording.inputs(&[3.0, 5.0]);
    let sum = section("squares", || (0..40).fold(x[0] * x[1], |sum: Var, _| sum + x[0] * x[0]));
    recording.skip_ids(1 << 32);
    let mut operands = Operands::new();
    let value = operands.read_one(sum + 0.0);
    let y = operands.push(Handle::register(Rc::new(Double)), &[], 1).var(0, 2.0 * value);
    recording.finish(&[y]).unwrap()
}

const GRADIENT: [f64; 2] = [490.0, 6.0];

fn gradient(part: &Part) -> tape::Result<Vec<f64>> {
    part.load(DEFAULT_LOAD_LIMIT, |_| Ok(Some(Rc::new(Double))))?.reverse(&[1.0])
}

fn saved_bytes() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tape.bin");
    recorded(512).save(&path).unwrap();
    std::fs::read(path).unwrap()
}

fn gradient_of_bytes(bytes: &[u8]) -> tape::Result<Vec<f64>> {
    gradient(&file::read("bytes", Cursor::new(bytes.to_vec()))?.whole()?[0])
}

#[test]
fn parts_come_back_with_their_gradients_notes_and_attachments() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tape.bin");
    let mut writer = Writer::create(&path, 3).unwrap();
    for (rank, chunk_bytes) in [(0, 1), (1, 64), (2, 1 << 20)] {
        let attachment = Attachment { name: "rank".into(), bytes: vec![rank as u8] };
        recorded(chunk_bytes).write_part(&mut writer, Owner { rank, ranks: 3 }, &[attachment]).unwrap();
    }
    writer.commit().unwrap();
    let parts = file::open(&path).unwrap().whole().unwrap();
    assert_eq!(parts.len(), 3);
    for (rank, part) in parts.iter().enumerate() {
        assert_eq!(gradient(part).unwrap(), GRADIENT);
        assert_eq!(part.attachment("rank").unwrap(), Some(vec![rank as u8]));
        let mut page = Page::default();
        let noted = (0..part.heads().len()).filter(|&index| {
            part.read_page(index, &mut page).unwrap();
            page.note(part.description().end.id - 2) == Some("twice")
        });
        assert_eq!(noted.count(), 1);
    }
}

#[test]
fn an_unresolved_external_is_named_and_a_limit_is_kept() {
    let parts = file::read("bytes", Cursor::new(saved_bytes())).unwrap().whole().unwrap();
    let error = parts[0].load(DEFAULT_LOAD_LIMIT, |_| Ok(None)).unwrap().reverse(&[1.0]).unwrap_err();
    assert!(error.to_string().contains("`double`"), "{error}");
    let error = parts[0].load(1 << 20, |_| Ok(None)).unwrap_err();
    assert!(error.to_string().contains("1 MiB"), "{error}");
}

#[test]
fn every_cut_and_every_changed_byte_is_noticed() {
    let bytes = saved_bytes();
    assert_eq!(gradient_of_bytes(&bytes).unwrap(), GRADIENT);
    for at in 0..bytes.len() {
        let error = gradient_of_bytes(&bytes[..at]).unwrap_err().to_string();
        assert!(error.contains(if at == 0 { "empty" } else { "cut short" }), "{at}: {error}");
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        assert!(gradient_of_bytes(&changed).is_err(), "byte {at}");
    }
}

#[test]
fn a_save_that_stops_half_way_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tape.bin");
    std::fs::write(&path, "old").unwrap();
    let ordinary = path.metadata().unwrap().permissions();
    let mut writer = Writer::create(&path, 2).unwrap();
    recorded(64).write_part(&mut writer, Owner { rank: 0, ranks: 2 }, &[]).unwrap();
    writer.flush().unwrap();
    assert!(writer.commit().is_err());
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);

    let fresh = folder.path().join("fresh.bin");
    recorded(64).save(&fresh).unwrap();
    assert_eq!(fresh.metadata().unwrap().permissions(), ordinary);
    assert!(recorded(64).save(folder.path()).is_err());
}
