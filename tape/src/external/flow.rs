//! What a callback sees of the sweep that calls it.

/// A sweep's numbers on the two sides of one external record.
pub(crate) trait Port {
    fn read(&self, numbers: &mut [f64]);
    fn write(&mut self, numbers: &[f64]);
}

/// The numbers that pass through one external record in a sweep.
///
/// Forwards, the operands come in and the results go out; in reverse it is the other way round. Each value
/// has [`width`](Self::width) adjacent numbers. Outgoing numbers that are not written are zero.
pub struct Flow<'a> {
    payload: &'a [u8],
    width: usize,
    incoming: usize,
    outgoing: usize,
    port: &'a mut dyn Port,
    pub(crate) new_payload: Option<Vec<u8>>,
    pub(crate) written: bool,
    /// In a replay, whether the program would have come here: no guard has failed so far.
    pub(crate) held: bool,
}

impl<'a> Flow<'a> {
    /// `incoming` and `outgoing` count values.
    pub(crate) fn new(
        payload: &'a [u8],
        width: usize,
        [incoming, outgoing]: [usize; 2],
        port: &'a mut dyn Port,
    ) -> Self {
        let (incoming, outgoing) = (incoming * width, outgoing * width);
        Flow { payload, width, incoming, outgoing, port, new_payload: None, written: false, held: true }
    }

    /// The record's payload.
    pub fn payload(&self) -> &'a [u8] {
        self.payload
    }

    /// In a replay, replaces the payload that later callbacks on this record get.
    pub fn set_payload(&mut self, payload: Vec<u8>) {
        self.new_payload = Some(payload);
    }

    /// How many directions the sweep carries at once.
    pub fn width(&self) -> usize {
        self.width
    }

    /// How many numbers come in.
    pub fn incoming_len(&self) -> usize {
        self.incoming
    }

    /// How many numbers go out.
    pub fn outgoing_len(&self) -> usize {
        self.outgoing
    }

    /// Copies the incoming numbers.
    ///
    /// # Panics
    /// Unless `numbers` has [`incoming_len`](Self::incoming_len) entries.
    pub fn read(&self, numbers: &mut [f64]) {
        assert_eq!(numbers.len(), self.incoming, "the length of an external record's incoming numbers");
        self.port.read(numbers);
    }

    /// The incoming numbers.
    pub fn to_vec(&self) -> Vec<f64> {
        let mut numbers = vec![0.0; self.incoming];
        self.read(&mut numbers);
        numbers
    }

    /// Hands over the outgoing numbers. Adjoints are added to those that the operands already have.
    ///
    /// # Panics
    /// Unless `numbers` has [`outgoing_len`](Self::outgoing_len) entries, and on a second call.
    pub fn write(&mut self, numbers: &[f64]) {
        assert_eq!(numbers.len(), self.outgoing, "the length of an external record's outgoing numbers");
        assert!(!std::mem::replace(&mut self.written, true), "an external record writes once in a sweep");
        self.port.write(numbers);
    }
}
