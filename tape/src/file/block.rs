//! The framing of a file: a header, then checksummed blocks, each a postcard *head* and a raw *body*.

use std::io::{self, Read, Seek, SeekFrom, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Fault, VERSION};
use crate::record::code::take;

/// The high bit and the line ends show a transfer that took the file for text.
const MAGIC: [u8; 8] = *b"\x89AMPI\r\n\x1a";
pub(super) const FILE_HEADER_BYTES: u64 = 20;
const BLOCK_HEADER_BYTES: u64 = 29;

pub(super) const DESCRIPTION: u8 = b'D';
pub(super) const PAGE: u8 = b'P';
pub(super) const ATTACHMENT: u8 = b'A';
pub(super) const END: u8 = b'E';

fn checksum(pieces: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    pieces.iter().for_each(|piece| hasher.update(piece));
    hasher.finalize()
}

/// Writes the fields and their checksum.
fn write_sealed(out: &mut impl Write, fields: &[&[u8]]) -> io::Result<()> {
    out.write_all(&[&fields.concat()[..], &checksum(fields).to_le_bytes()].concat())
}

fn is_sealed(bytes: &[u8]) -> bool {
    bytes.split_last_chunk().is_some_and(|(fields, &sum)| checksum(&[fields]) == u32::from_le_bytes(sum))
}

pub(super) fn write_file_header(out: &mut impl Write, parts: u32) -> io::Result<()> {
    write_sealed(out, &[&MAGIC, &VERSION.to_le_bytes(), &parts.to_le_bytes()])
}

pub(super) fn write(out: &mut impl Write, kind: u8, head: &impl Serialize, body: &[&[u8]]) -> io::Result<()> {
    let head = postcard::to_stdvec(head).map_err(io::Error::other)?;
    let lengths = [head.len(), body.iter().map(|piece| piece.len()).sum()];
    let lengths = lengths.map(|length| (length as u64).to_le_bytes());
    let sums = [checksum(&[&head]), checksum(body)].map(u32::to_le_bytes);
    write_sealed(out, &[&[kind], lengths.as_flattened(), sums.as_flattened()])?;
    out.write_all(&head)?;
    body.iter().try_for_each(|piece| out.write_all(piece))
}

pub(super) trait Stream: Read + Seek + Send {}
impl<T: Read + Seek + Send> Stream for T {}

/// The bytes of a file. No read allocates more than the file holds.
pub(super) struct Input {
    stream: Box<dyn Stream>,
    pub len: u64,
}

/// A block whose header and head have their checksums.
pub(super) struct Block {
    pub kind: u8,
    head: Vec<u8>,
    pub body: Body,
}

/// Where a block's body is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Body {
    /// The offset of the block.
    pub block: u64,
    pub start: u64,
    pub len: u64,
    checksum: u32,
}

impl Body {
    pub fn verify(&self, bytes: &[u8]) -> Result<(), Fault> {
        if checksum(&[bytes]) == self.checksum { Ok(()) } else { Err(Fault::Altered(self.block)) }
    }
}

impl Block {
    pub fn head<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        self.decode(&self.head).map(|(head, _)| head)
    }

    /// A head, and what later versions append to it, if it is there.
    pub fn extended_head<T: DeserializeOwned, U: DeserializeOwned + Default>(&self) -> Result<(T, U), Fault> {
        let (head, rest) = self.decode(&self.head)?;
        Ok((head, if rest.is_empty() { U::default() } else { self.decode(rest)?.0 }))
    }

    fn decode<'a, T: DeserializeOwned>(&self, bytes: &'a [u8]) -> Result<(T, &'a [u8]), Fault> {
        postcard::take_from_bytes(bytes).map_err(|_| self.invalid("its head cannot be decoded"))
    }

    pub fn invalid(&self, why: &'static str) -> Fault {
        Fault::Invalid(self.body.block, why)
    }
}

impl Input {
    pub fn new(mut stream: Box<dyn Stream>) -> io::Result<Self> {
        Ok(Input { len: stream.seek(SeekFrom::End(0))?, stream })
    }

    fn check_range(&self, start: u64, len: u64) -> Result<(), Fault> {
        if start.saturating_add(len) <= self.len { Ok(()) } else { Err(Fault::Cut(self.len)) }
    }

    pub fn read(&mut self, start: u64, len: u64, bytes: &mut Vec<u8>) -> Result<(), Fault> {
        self.check_range(start, len)?;
        bytes.resize(usize::try_from(len).map_err(io::Error::other)?, 0);
        self.stream.seek(SeekFrom::Start(start))?;
        Ok(self.stream.read_exact(bytes)?)
    }

    /// Returns the version and the number of parts.
    pub fn file_header(&mut self) -> Result<(u32, u32), Fault> {
        let mut header = Vec::new();
        self.read(0, self.len.min(FILE_HEADER_BYTES), &mut header)?;
        if header.is_empty() {
            return Err(Fault::Empty);
        }
        if header.iter().zip(MAGIC).any(|(&byte, magic)| byte != magic) {
            return Err(Fault::Foreign);
        }
        self.check_range(0, FILE_HEADER_BYTES)?;
        let fields = &mut &header[MAGIC.len()..];
        let [version, parts] = [take(fields), take(fields)].map(u32::from_le_bytes);
        if version > VERSION {
            Err(Fault::Newer(version))
        } else if !is_sealed(&header) {
            Err(Fault::Altered(0))
        } else if version == 0 || parts == 0 {
            Err(Fault::Invalid(0, "the version or the number of parts is 0"))
        } else {
            Ok((version, parts))
        }
    }

    pub fn block(&mut self, offset: u64) -> Result<Block, Fault> {
        let mut bytes = Vec::new();
        self.read(offset, BLOCK_HEADER_BYTES, &mut bytes)?;
        if !is_sealed(&bytes) {
            return Err(Fault::Altered(offset));
        }
        let fields = &mut &bytes[..];
        let [kind] = take(fields);
        let [head_len, len] = [take(fields), take(fields)].map(u64::from_le_bytes);
        let [head_sum, body_sum] = [take(fields), take(fields)].map(u32::from_le_bytes);
        self.read(offset + BLOCK_HEADER_BYTES, head_len, &mut bytes)?;
        if checksum(&[&bytes]) != head_sum {
            return Err(Fault::Altered(offset));
        }
        let start = offset + BLOCK_HEADER_BYTES + head_len;
        self.check_range(start, len)?;
        Ok(Block { kind, head: bytes, body: Body { block: offset, start, len, checksum: body_sum } })
    }
}
