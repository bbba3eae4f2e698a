//! Lets `NumCast` recognise a `Var` among types that need not be `'static`.
#![allow(unsafe_code)]

// SAFETY: `Var` holds two plain numbers and has no lifetime parameter.
unsafe impl castaway::LifetimeFree for super::Var {}
