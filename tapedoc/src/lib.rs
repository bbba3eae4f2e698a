//! Shows and checks the tapes that ampi records.
