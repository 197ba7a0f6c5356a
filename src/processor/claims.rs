//! One writer for each outside thing, such as a file that is appended to.
//!
//! A claim belongs to a processor's name, not to its running part, so it lasts through a rollback
//! for as long as the intent that it guards. Those who wait get their turn in order.

use std::collections::VecDeque;
use std::task::Waker;

use foldhash::HashMap;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Claims(Mutex<HashMap<u64, Claim>>);

struct Claim {
    owner: String,
    waiting: VecDeque<(String, Waker)>,
}

impl Claims {
    /// Whether `owner` has the claim on `thing` now. If not, `waker` is woken when it has.
    pub fn claim(&self, thing: u64, owner: &str, waker: Option<&Waker>) -> bool {
        let mut claims = self.0.lock();
        let new = || Claim { owner: owner.to_owned(), waiting: VecDeque::new() };
        let claim = claims.entry(thing).or_insert_with(new);
        if claim.owner == owner {
            return true;
        }
        if let Some(waker) = waker
            && claim.waiting.iter().all(|(other, _)| other != owner)
        {
            claim.waiting.push_back((owner.to_owned(), waker.clone()));
        }
        false
    }

    /// As [`Self::release`], for one who will not be there when its turn comes.
    pub fn withdraw(&self, owner: &str) {
        let mut claims = self.0.lock();
        claims.values_mut().for_each(|claim| claim.waiting.retain(|(other, _)| other != owner));
        drop(claims);
        self.release(owner);
    }

    /// Hands each of `owner`'s claims to whoever has waited longest for it.
    pub fn release(&self, owner: &str) {
        let mut woken = Vec::new();
        self.0.lock().retain(|_, claim| {
            if claim.owner != owner {
                return true;
            }
            let Some((next, waker)) = claim.waiting.pop_front() else { return false };
            claim.owner = next;
            woken.push(waker);
            true
        });
        woken.into_iter().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_passes_over_one_who_has_withdrawn() {
        let claims = Claims::default();
        let claim = |owner| claims.claim(1, owner, Some(Waker::noop()));
        assert_eq!(["first", "gone", "last"].map(claim), [true, false, false]);
        claims.withdraw("gone");
        claims.release("first");
        assert_eq!(["last", "first"].map(claim), [true, false]);
    }
}
