//! What the backward walk knows of a value's users, in 32 bits.
//!
//! A state is 0 while there is no user, and `GROUP | index` while all users are near and in that group.
//! Otherwise it is a *demand* for a stored value: twice the highest user's height, plus `KEEP` unless all
//! users are sums of that height.

use super::kernel::Role;

pub(super) const GROUP: u32 = 1 << 31;
const KEEP: u32 = 1;
pub(super) const MAX_HEIGHT: u32 = 1 << 29;

#[inline(always)]
pub(super) fn demand(height: u32, is_sum: bool) -> u32 {
    height << 1 | if is_sum { 0 } else { KEEP }
}

/// `a` may be 0.
#[inline(always)]
pub(super) fn both_demands(a: u32, b: u32) -> u32 {
    if a == b || a == 0 { b } else { a.max(b) | KEEP }
}

/// The height and role of the operation that meets a demand.
#[inline(always)]
pub(super) fn supply(demand: u32, floor: u32) -> (u32, Role) {
    let above = (demand >> 1) + 1;
    (floor.max(above), if demand & KEEP == 0 && above >= floor { Role::Transient } else { Role::Kept })
}
