//! A set of ids.

#[derive(Default)]
pub(crate) struct Bits {
    words: Vec<u64>,
    /// The members before each word, once counted.
    before: Vec<usize>,
}

impl Bits {
    pub fn new(end_id: u64) -> Self {
        Bits { words: vec![0; end_id as usize / 64 + 1], before: Vec::new() }
    }

    #[inline(always)]
    pub fn insert(&mut self, id: impl Into<u64>) {
        let id = id.into();
        self.words[id as usize / 64] |= 1 << (id % 64);
    }

    #[inline(always)]
    pub fn contains(&self, id: impl Into<u64>) -> bool {
        let id = id.into();
        self.words[id as usize / 64] & 1 << (id % 64) != 0
    }

    /// Counts the members, which makes [`rank`](Self::rank) available.
    pub fn count(&mut self) -> usize {
        let mut total = 0;
        let ahead = |word: &u64| {
            total += word.count_ones() as usize;
            total - word.count_ones() as usize
        };
        self.before = self.words.iter().map(ahead).collect();
        total
    }

    /// How many members are below `id`.
    #[inline(always)]
    pub fn rank(&self, id: impl Into<u64>) -> usize {
        let id = id.into();
        let word = id as usize / 64;
        self.before[word] + (self.words[word] & ((1 << (id % 64)) - 1)).count_ones() as usize
    }
}
