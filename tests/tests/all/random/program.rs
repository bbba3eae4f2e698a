//! A distributed program, as data.
//!
//! Each rank has a few registers. A call fills its buffers from them, and every element of its receive
//! buffer, written or not, is mixed back into them: at once if the call blocks, else when the round ends.

use std::ops::Range;

pub const INPUTS: usize = 3;
pub const REGISTERS: usize = 4;

#[derive(Clone)]
pub struct Program {
    pub ranks: usize,
    pub settings: Settings,
    /// How each communicator is made. The first is the whole job.
    pub communicators: Vec<Origin>,
    pub groups: Vec<Group>,
    pub rounds: Vec<Round>,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub chunk_bytes: Option<usize>,
    /// Whether the objective is allreduced and seeded once, or the sum of the ranks' own.
    pub allreduced: bool,
    /// Whether the first input is a parameter of all ranks.
    pub shared: bool,
    pub synchronous: bool,
    pub schedule: u64,
    /// Whether sweeps go in eight directions at once, not three.
    pub wide: bool,
    /// A rank that naps before each sweep, and in hand-written rules.
    pub laggard: Option<usize>,
    pub modes: Modes,
    pub trust: Trust,
    /// Whether the tape is also saved, and swept from the file.
    pub saved: bool,
}

/// What is computed from the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Modes {
    All,
    Sweeps,
    Compiled,
}

/// How the program is compiled, and whether what it captures changes between calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    Pure,
    Checked,
    Changing,
}

/// Colours and keys are listed by rank in the job.
#[derive(Clone, Debug)]
pub enum Origin {
    World,
    Dup { parent: usize },
    Split { parent: usize, colours: Vec<usize>, keys: Vec<usize> },
    Cartesian { dimensions: Vec<usize>, periodic: Vec<bool> },
    Sub { parent: usize, keep: Vec<bool> },
    Graph { edges: Vec<(usize, usize)> },
}

/// Ranks that share a communicator. A split makes several groups.
#[derive(Clone, Debug)]
pub struct Group {
    pub communicator: usize,
    pub members: Vec<usize>,
    pub topology: Option<Topology>,
}

#[derive(Clone, Debug)]
pub struct Topology {
    /// The blocks in each member's send and receive buffer, those of missing neighbours included.
    pub degrees: Vec<(usize, usize)>,
    /// From a member's send block to a member's receive block.
    pub edges: Vec<((usize, usize), (usize, usize))>,
}

/// Each rank takes its part in the steps, in order. No request outlives a round.
#[derive(Clone, Debug)]
pub struct Round {
    pub shape: Shape,
    /// Persistent requests are kept from one pass to the next.
    pub passes: usize,
    pub steps: Vec<Step>,
}

/// The element type: `Var`, `[Var; 2]`, a struct of two `Var`s and a label, `(Var, u32)` or `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Scalar,
    Array,
    Struct,
    Located,
    Plain,
}

/// In a step with a `group`, ranks are that group's. Steps are named by their place in the round.
#[derive(Clone, Debug)]
pub enum Step {
    Compute {
        rank: usize,
        formula: Formula,
        registers: [usize; 3],
    },
    Send(Send),
    Receive(Receive),
    /// Tells the sender of a ready send that its receive is posted.
    Ready {
        sender: usize,
        receiver: usize,
    },
    Race(Race),
    Stream(Stream),
    /// The second half of the race or stream of that step.
    Finish(usize),
    Solve(Solve),
    Collective(Collective),
    Window(Window),
    Complete {
        rank: usize,
        by: Completion,
        steps: Vec<usize>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Formula {
    Product,
    Quotient,
    Exponential,
    Maximum,
    Branch,
    Constant,
    /// A `max` and a `min` of equal values.
    Tie,
    Captured,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Blocking,
    Nonblocking,
    Scoped,
    Persistent,
}

impl Form {
    /// Whether it leaves a request for a later step to complete.
    pub fn is_deferred(self) -> bool {
        matches!(self, Self::Nonblocking | Self::Persistent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Completion {
    Wait,
    WaitAll,
    WaitAny,
    WaitSome,
    Test,
    TestAll,
    TestAny,
    TestSome,
}

#[derive(Clone, Debug)]
pub struct Send {
    pub group: usize,
    pub from: usize,
    pub to: Option<usize>,
    pub tag: i32,
    pub mode: SendMode,
    pub form: Form,
    pub data: Buffer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SendMode {
    Standard,
    Synchronous,
    Buffered,
    Ready,
}

#[derive(Clone, Debug)]
pub struct Receive {
    pub group: usize,
    pub to: usize,
    /// The step whose message MPI's rules match with it; `None` for no neighbour.
    pub send: Option<usize>,
    pub any_tag: bool,
    pub probe: Option<Probe>,
    pub form: Form,
    pub buffer: Buffer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Probe {
    Wait,
    Poll,
    Match,
    PollMatch,
}

/// Messages that one rank receives from any source, and then sorts by sender.
#[derive(Clone, Debug)]
pub struct Race {
    pub group: usize,
    pub to: usize,
    pub senders: Vec<(usize, Buffer)>,
    /// So many senders send, and so many messages are received, before the steps up to its finish.
    pub early: usize,
    /// Without a tag of its own, it takes any tag on a communicator of its own.
    pub tag: Option<i32>,
    pub taking: Taking,
    pub buffer: Buffer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Taking {
    Blocking,
    Probed,
    Nonblocking(Completion),
}

/// A message for each element, between two ranks of the job, on a communicator that only streams use.
#[derive(Clone, Debug)]
pub struct Stream {
    pub from: usize,
    pub to: usize,
    /// Whether they are received only at its finish.
    pub buffered: bool,
    pub data: Buffer,
}

/// Each member of the group mixes a solver's result into a register. No request or stream is open if it may end the
/// program, and no request in any case.
#[derive(Clone, Copy, Debug)]
pub struct Solve {
    pub group: usize,
    pub solver: Solver,
    pub registers: [usize; 3],
    /// One unknown is this large, and the other as small.
    pub scale: f64,
    /// The member whose operands can make it fail, and what the program does then.
    pub fragile: Option<(usize, Recovery)>,
}

/// All but the first communicate, and fail on all members together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Solver {
    Function,
    SharedFunction,
    FixedPoint,
    Linear,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    Penalty,
    /// All ranks agree on the failure, and return an error.
    Refusal,
}

#[derive(Clone, Debug)]
pub struct Collective {
    pub group: usize,
    pub call: Call,
    /// Whether it is the form with counts for each rank.
    pub varying: bool,
    pub form: Form,
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Barrier,
    Bcast(usize),
    Gather(usize),
    Scatter(usize),
    Allgather,
    Alltoall,
    NeighborAllgather,
    NeighborAlltoall,
    /// Each member sends to the one this far above it. In place, it is `sendrecv_replace`.
    Sendrecv {
        distance: usize,
        periodic: bool,
    },
    Reduce(Reduction, usize),
    Allreduce(Reduction),
    Scan(Reduction),
    Exscan(Reduction),
    ReduceScatter(Reduction),
}

impl Call {
    pub fn reduction(self) -> Option<Reduction> {
        match self {
            Self::Reduce(how, _) | Self::Allreduce(how) | Self::ReduceScatter(how) => Some(how),
            Self::Scan(how) | Self::Exscan(how) => Some(how),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    MinLoc,
    MaxLoc,
    /// A commutative closure.
    Blend,
    /// A closure that is not commutative.
    Compose,
}

/// One member's arguments.
#[derive(Clone, Debug)]
pub struct Part {
    pub in_place: bool,
    pub send: Blocks,
    pub receive: Blocks,
}

#[derive(Clone)]
pub struct Blocks {
    pub buffer: Buffer,
    pub counts: Vec<usize>,
    pub displacements: Option<Vec<usize>>,
}

impl Blocks {
    pub fn range(&self, block: usize) -> Range<usize> {
        let start =
            self.displacements.as_ref().map_or_else(|| self.counts[..block].iter().sum(), |at| at[block]);
        start..start + self.counts[block]
    }
}

/// A window of `Var`s. A fence follows each epoch, whose accesses are in the order of their origins.
#[derive(Clone, Debug)]
pub struct Window {
    pub group: usize,
    pub memory: Vec<Buffer>,
    pub epochs: Vec<Vec<Access>>,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub kind: AccessKind,
    pub origin: usize,
    pub target: usize,
    pub offset: usize,
    pub data: Buffer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessKind {
    Put,
    Get,
    Accumulate(Reduction),
}

#[derive(Clone)]
pub struct Buffer {
    /// The elements that the call sees.
    pub count: usize,
    /// The elements in memory, which a view picks from.
    pub stored: usize,
    pub pick: Pick,
    pub fill: Fill,
    /// Makes its contents and weights differ from every other buffer's.
    pub salt: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pick {
    Whole,
    Strided { start: usize, step: usize },
    Indexed(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    /// Newly computed values.
    Fresh,
    /// The registers themselves, repeated.
    Copies,
    Constants,
    /// Any of those, and zeros that have a derivative.
    Mixed,
    /// One value on all ranks, with derivatives that differ.
    Level,
}

impl Program {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.rounds.iter().flat_map(|round| &round.steps)
    }

    pub fn has_solver(&self) -> bool {
        self.steps().any(|step| matches!(step, Step::Solve(_)))
    }

    /// A file does not hold a solver's code.
    pub fn is_saved(&self) -> bool {
        self.settings.saved && self.settings.modes != Modes::Compiled && !self.has_solver()
    }

    pub fn may_fail(&self) -> bool {
        self.steps().any(|step| matches!(step, Step::Solve(Solve { fragile: Some(_), .. })))
    }
}

impl Buffer {
    /// Where in memory the call's element `index` lies.
    pub fn place(&self, index: usize) -> usize {
        match &self.pick {
            Pick::Whole => index,
            Pick::Strided { start, step } => start + index * step,
            Pick::Indexed(places) => places[index],
        }
    }
}
