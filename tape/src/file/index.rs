//! Opening a file: one pass over the heads of its blocks, which finds the parts and their pages.

use std::io::{Read, Seek};
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::block::{self, Block, Input};
use super::part::{Part, Source};
use super::{Description, Fault, PageHead, Position};
use crate::record::ids::MAX_IDS;
use crate::{Error, Result};

/// What a file holds, up to the first damage to its structure.
#[derive(Debug)]
pub struct Contents {
    /// The parts. If there is damage, the last may lack its later pages.
    pub parts: Vec<Part>,
    /// Why the rest cannot be read. Damage within a page shows only when the page is read.
    pub damage: Option<Error>,
}

impl Contents {
    /// The parts of an undamaged file.
    ///
    /// # Errors
    /// The damage.
    pub fn whole(self) -> Result<Vec<Part>> {
        self.damage.map_or(Ok(self.parts), Err)
    }
}

/// Opens a tape file, reading none of its records.
///
/// # Errors
/// If the file is missing, empty, foreign or of a newer version.
pub fn open(path: impl AsRef<Path>) -> Result<Contents> {
    let path = path.as_ref();
    let failed = |error| Fault::Io(error).at(path);
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(failed(std::io::Error::other("not a regular file")));
    }
    read(path, std::fs::File::open(path).map_err(failed)?)
}

/// Like [`open`], for bytes from anywhere. Errors call them `name`.
///
/// # Errors
/// As for `open`.
pub fn read(name: impl AsRef<Path>, bytes: impl Read + Seek + Send + 'static) -> Result<Contents> {
    let path = name.as_ref();
    let mut input = Input::new(Box::new(bytes)).map_err(|error| Fault::Io(error).at(path))?;
    let (version, count) = input.file_header().map_err(|fault| fault.at(path))?;
    let source = Arc::new(Source { path: path.to_owned(), version, input: Mutex::new(input) });
    let mut parts = Vec::new();
    let damage = scan(&source, count, &mut parts).err().map(|fault| fault.at(path));
    Ok(Contents { parts, damage })
}

fn scan(source: &Arc<Source>, count: u32, parts: &mut Vec<Part>) -> Result<(), Fault> {
    let mut input = source.lock();
    let mut offset = block::FILE_HEADER_BYTES;
    let mut next = || input.block(offset).inspect(|block| offset = block.body.start + block.body.len);
    for index in 0..count as usize {
        parts.push(Part::new(source.clone(), description(&next()?)?));
        let part = &mut parts[index];
        let mut at = Position::START;
        loop {
            let block = next()?;
            match block.kind {
                block::PAGE => {
                    let head = page_head(&block, at, part.description())?;
                    at = head.end;
                    part.pages.push((head, block.body));
                }
                block::ATTACHMENT => part.attachments.push((block.head()?, block.body)),
                block::END if at == part.description().end => break,
                block::END => return Err(block.invalid("the part ends before its last record")),
                _ => return Err(block.invalid("a part cannot hold this kind of block")),
            }
        }
    }
    if offset < input.len { Err(Fault::Invalid(offset, "bytes follow the last part")) } else { Ok(()) }
}

fn description(block: &Block) -> Result<Description, Fault> {
    let require = |holds: bool, why| if holds { Ok(()) } else { Err(block.invalid(why)) };
    require(block.kind == block::DESCRIPTION, "a part must start with its description")?;
    let (own, places) = block.extended_head()?;
    let own = Description { places, ..own };
    let mut sections = own.places.iter().filter_map(|place| place.section);
    require(sections.all(|tag| (tag as usize) < own.sections.len()), "unknown section")?;
    let Position { records, chunks, inputs, id } = own.end;
    require(own.owner.rank < own.owner.ranks, "the rank is not one of the job's")?;
    require(
        (1..=records).contains(&chunks) && records < id && inputs < id && id <= MAX_IDS,
        "the tape's totals contradict each other",
    )?;
    require(
        own.seeds.iter().all(|seeds| seeds.len() == own.values.len()),
        "the seeds do not fit the outputs",
    )?;
    Ok(own)
}

fn page_head(block: &Block, at: Position, part: &Description) -> Result<PageHead, Fault> {
    let require = |holds: bool, why| if holds { Ok(()) } else { Err(block.invalid(why)) };
    let head: PageHead = block.head()?;
    let (end, last) = (head.end, part.end);
    require(head.start == at, "the page does not start where the one before it ends")?;
    require(
        (at.records + 1..=last.records).contains(&end.records)
            && (at.chunks..=last.chunks.min(at.chunks + 1)).contains(&end.chunks)
            && (at.inputs..=last.inputs).contains(&end.inputs)
            && (at.id + 1..=last.id).contains(&end.id)
            && head.floor < at.id,
        "the page does not lie within its tape",
    )?;
    require(
        (end.records - at.records).saturating_add(head.data_bytes) <= block.body.len,
        "the page is too short",
    )?;
    require(head.sections.iter().all(|&tag| (tag as usize) < part.sections.len()), "unknown section")?;
    Ok(head)
}
