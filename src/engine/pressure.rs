//! Back pressure: how much a processor may make now, and which of its inputs it may take.
//!
//! A full connection stops its producer. Inside a loop that would be a deadlock. So when a loop is
//! full, the engine stops only the connections that lead into it. FlowFiles that are already in the
//! loop are processed first, so it drains.

use std::sync::Arc;

use crate::flow::BackPressure;
use crate::processor::session::RunLimits;
use crate::processor::wiring::Inlet;
use crate::store::QueueRef;

#[derive(Clone)]
pub(super) struct Limit {
    queue: QueueRef,
    pub count: u64,
    bytes: u64,
}

pub(super) struct Pressure {
    /// The processor's connections, but for those within a loop. A listener also has those
    /// [on the way to its answers](super::request_path).
    pub exits: Vec<Limit>,
    /// Every connection of the loop that it is in.
    pub in_loop: Option<Arc<[Limit]>>,
    /// The connections [further on](super::ahead) that stop it from reading swap files.
    pub ahead: Vec<Limit>,
}

impl Limit {
    pub fn new(queue: &QueueRef, limit: BackPressure) -> Self {
        Self { queue: queue.clone(), count: limit.count.get(), bytes: limit.size.bytes().max(1) }
    }

    /// How many FlowFiles and bytes still fit.
    fn room(&self) -> (u64, u64) {
        let depth = self.queue.depth();
        match self.bytes.saturating_sub(depth.bytes) {
            0 => (0, 0),
            bytes => (self.count.saturating_sub(depth.count), bytes),
        }
    }
}

impl Pressure {
    /// The room and the inlet for the next run. Inlets take turns as `rotation` counts up.
    pub fn limits(&self, inlets: &[Inlet], rotation: usize) -> RunLimits {
        let (room, byte_room) = least(&self.exits, (u64::MAX, u64::MAX));
        let limits = RunLimits { room, byte_room, ..RunLimits::default() };
        let waiting = |is_wanted: &dyn Fn(&Inlet) -> bool| {
            let mut order = (0..inlets.len()).map(|at| (at + rotation) % inlets.len());
            order.find(|at| is_wanted(&inlets[*at]) && inlets[*at].queue.waiting() > 0)
        };
        if room == 0 || self.full_ahead(inlets).is_some() {
            return limits;
        }
        let Some(inlet) = waiting(&|_| true) else { return limits };
        // An inlet goes first only within its named input, or a busy loop would starve the others.
        let input = inlets[inlet].input;
        if let inlet @ Some(_) = waiting(&|it| it.goes_first && it.input == input) {
            return RunLimits { inlet, ..limits };
        }
        match least(self.in_loop.as_deref().unwrap_or_default(), (room, byte_room)) {
            (0, _) => RunLimits { inlet: waiting(&|it| it.goes_first), ..limits },
            (room, byte_room) => RunLimits { inlet: Some(inlet), room, byte_room, ..limits },
        }
    }

    /// A queue that leaves no room.
    pub fn full_queue(&self, inlets: &[Inlet]) -> Option<&str> {
        first_full(&self.exits).or_else(|| self.full_ahead(inlets))
    }

    fn full_ahead(&self, inlets: &[Inlet]) -> Option<&str> {
        match inlets {
            [only] if only.queue.has_swapped() => first_full(&self.ahead),
            _ => None,
        }
    }
}

fn first_full(limits: &[Limit]) -> Option<&str> {
    limits.iter().find(|limit| limit.room().0 == 0).map(|limit| limit.queue.name())
}

fn least(limits: &[Limit], start: (u64, u64)) -> (u64, u64) {
    limits.iter().map(Limit::room).fold(start, |a, b| (a.0.min(b.0), a.1.min(b.1)))
}
