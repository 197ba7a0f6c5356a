//! A FlowFile's attributes, packed into one string so that a copy is one allocation at most.
//!
//! Each entry is `key length, value length, key, value`. Lengths are written six bits to an ASCII
//! byte, which keeps the whole valid UTF-8. Entries keep their order and a changed one moves to
//! the end, so any later version is "some entries dropped, some appended": the form in which the
//! store logs it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

const MORE: u8 = 0x40;
const DIGIT: u8 = 0x3f;
/// Room left in a copy, so that a step which adds a little does not allocate again.
const SPARE_BYTES: usize = 48;
/// Fewer bytes than this are quicker to copy at each step than to share.
const SHARED_FROM_BYTES: usize = 384;

/// Names mapped to text, in the order in which they were last changed.
#[derive(Clone, Default)]
pub struct Attributes {
    packed: Packed,
    /// The [`signature`]s of all the names that were ever set, which rules out most others at once.
    names: u64,
}

enum Packed {
    Own(String),
    /// Copied when it is first changed.
    Shared(Arc<str>),
}

/// Where one entry lies in the packed string.
#[derive(Clone, Copy)]
struct Slot {
    start: usize,
    key: usize,
    value: usize,
    end: usize,
}

impl Attributes {
    /// The value of `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&str> {
        self.find(name).map(|slot| &self.packed[slot.value..slot.end])
    }

    /// As [`Self::get`], and faster for many names that are asked for in their stored order.
    pub(crate) fn in_turn<'a>(&'a self) -> impl FnMut(&str) -> Option<&'a str> {
        let mut at = 0;
        move |name| {
            let slot = self.find_from(at, name).or_else(|| self.find(name))?;
            at = slot.end;
            Some(&self.packed[slot.value..slot.end])
        }
    }

    /// Sets `name`, replacing any value that it had.
    #[inline]
    pub fn set(&mut self, name: &str, value: &str) {
        match self.find(name) {
            None => self.append(name, value),
            Some(slot) => self.replace(slot, name, value),
        }
    }

    fn replace(&mut self, slot: Slot, name: &str, value: &str) {
        if &self.packed[slot.value..slot.end] != value {
            self.packed.own(0).drain(slot.start..slot.end);
            self.append(name, value);
        }
    }

    /// Removes `name`, if it is there.
    pub fn remove(&mut self, name: &str) {
        if let Some(slot) = self.find(name) {
            self.packed.own(0).drain(slot.start..slot.end);
        }
    }

    /// Keeps the entries for which `keep` holds.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &str) -> bool) {
        if !self.iter().all(|(name, value)| keep(name, value)) {
            *self = self.iter().filter(|(name, value)| keep(name, value)).collect();
        }
    }

    /// Every name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let packed = &*self.packed;
        self.slots(0).map(|slot| (&packed[slot.key..slot.value], &packed[slot.value..slot.end]))
    }

    /// Makes room for `bytes` more of names and values.
    pub fn reserve(&mut self, bytes: usize) {
        self.packed.own(bytes);
    }

    /// Lets the copies that later steps make share the entries, until they change them.
    #[inline]
    pub(crate) fn share(&mut self) {
        if let Packed::Own(text) = &self.packed
            && text.len() >= SHARED_FROM_BYTES
        {
            self.packed = Packed::Shared(text.as_str().into());
        }
    }

    /// The memory that the entries take.
    pub(crate) fn bytes(&self) -> usize {
        self.packed.len()
    }

    /// Adds an entry whose name the caller knows to be new.
    #[inline(always)]
    pub(crate) fn append(&mut self, name: &str, value: &str) {
        self.names |= signature(name);
        let packed = self.packed.own(name.len() + value.len() + 2);
        push_length(packed, name.len());
        push_length(packed, value.len());
        packed.push_str(name);
        packed.push_str(value);
    }

    /// Describes `self` as a change to `base`, and returns the entries to append.
    ///
    /// `spans` gets counts of `base`'s entries that are alternately kept and dropped. Any entries
    /// after those are dropped. `spans` stays empty when all of `base` is kept.
    #[inline]
    pub(crate) fn changes_from<'a>(
        &'a self,
        base: &Self,
        spans: &mut Vec<u32>,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        spans.clear();
        let ours = self.packed.as_bytes();
        let theirs = base.packed.as_bytes();
        let keeps_all = std::ptr::eq(ours, theirs) || ours.starts_with(theirs);
        let at = if keeps_all { theirs.len() } else { self.spans_of(base, spans) };
        self.slots(at).map(|slot| (&ours[slot.key..slot.value], &ours[slot.value..slot.end]))
    }

    /// Fills `spans`, and says where the entries start that `base` does not have.
    fn spans_of(&self, base: &Self, spans: &mut Vec<u32>) -> usize {
        spans.push(0);
        // Siblings mostly differ only near their end.
        let ours = self.packed.as_bytes().as_chunks::<16>().0;
        let theirs = base.packed.as_bytes().as_chunks().0;
        let same = 16 * ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
        let mut at = 0;
        let mut dropped = 0;
        for slot in base.slots(0) {
            let entry = &base.packed.as_bytes()[slot.start..slot.end];
            let next = self.packed.as_bytes().get(at..at + entry.len());
            if slot.end > same && !next.is_some_and(|next| is_same(next, entry)) {
                dropped += 1;
                continue;
            }
            if dropped > 0 {
                spans.extend([std::mem::take(&mut dropped), 0]);
            }
            let last = spans.len() - 1;
            spans[last] += 1;
            at += entry.len();
        }
        at
    }

    /// The entries that `spans` keeps (see [`Self::changes_from`]), with room for `extra` bytes.
    pub(crate) fn kept(&self, spans: &[u32], extra: usize) -> Self {
        let mut packed = String::with_capacity(self.packed.len() + extra);
        if spans.is_empty() {
            packed.push_str(&self.packed);
        }
        let mut at = 0;
        for (index, &count) in spans.iter().enumerate() {
            let end = self.slots(at).take(count as usize).last().map_or(at, |slot| slot.end);
            if index % 2 == 0 {
                packed.push_str(&self.packed[at..end]);
            }
            at = end;
        }
        Self { packed: Packed::Own(packed), names: self.names }
    }

    #[inline(always)]
    fn find(&self, name: &str) -> Option<Slot> {
        let signature = signature(name);
        if self.names & signature == signature { self.find_from(0, name) } else { None }
    }

    #[inline]
    fn find_from(&self, mut at: usize, name: &str) -> Option<Slot> {
        let bytes = self.packed.as_bytes();
        let name = name.as_bytes();
        while let Some(slot) = slot_at(bytes, at) {
            // Names of one length mostly differ in their last byte.
            if slot.value - slot.key == name.len()
                && name.last().is_none_or(|last| bytes[slot.value - 1] == *last)
                && is_same(&bytes[slot.key..slot.value], name)
            {
                return Some(slot);
            }
            at = slot.end;
        }
        None
    }

    #[inline]
    fn slots(&self, mut at: usize) -> impl Iterator<Item = Slot> {
        let bytes = self.packed.as_bytes();
        std::iter::from_fn(move || slot_at(bytes, at).inspect(|slot| at = slot.end))
    }
}

impl Packed {
    /// The text to change, with room for `extra` bytes.
    #[inline(always)]
    fn own(&mut self, extra: usize) -> &mut String {
        if let Self::Shared(_) = self {
            self.unshare(extra);
        }
        let Self::Own(text) = self else { unreachable!("it has just been copied") };
        text.reserve(extra);
        text
    }

    #[inline(never)]
    fn unshare(&mut self, extra: usize) {
        *self = Self::copy_of(self, extra);
    }

    #[inline]
    fn copy_of(text: &str, extra: usize) -> Self {
        let mut copy = String::with_capacity(text.len() + extra.max(SPARE_BYTES));
        copy.push_str(text);
        Self::Own(copy)
    }
}

impl Deref for Packed {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Own(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl Default for Packed {
    fn default() -> Self {
        Self::Own(String::new())
    }
}

impl Clone for Packed {
    #[inline]
    fn clone(&self) -> Self {
        match self {
            Self::Own(text) => Self::copy_of(text, 0),
            Self::Shared(text) => Self::Shared(text.clone()),
        }
    }
}

/// `a == b`, with no call into the C library for text as short as a name.
#[inline(always)]
pub(crate) fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.last_chunk::<N>() == b.last_chunk() && a.first_chunk::<N>() == b.first_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            0..=1 => ends::<1>(a, b),
            2..=3 => ends::<2>(a, b),
            4..=7 => ends::<4>(a, b),
            8..=15 => ends::<8>(a, b),
            16..=32 => ends::<16>(a, b),
            _ => a == b,
        }
}

/// Two bits, from a name's length and ends.
#[inline]
fn signature(name: &str) -> u64 {
    let byte = |at: usize| u64::from(name.as_bytes().get(at).copied().unwrap_or(0));
    let len = name.len();
    let last = len.wrapping_sub(1);
    let ends = byte(0) | byte(last) << 8 | byte(last.wrapping_sub(1)) << 16 | (len as u64) << 24;
    let hash = ends.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    1 << (hash >> 58) | 1 << (hash >> 52 & 63)
}

#[inline(always)]
fn slot_at(bytes: &[u8], start: usize) -> Option<Slot> {
    let &[first, second] = bytes.get(start..)?.first_chunk()?;
    let mut key = start;
    let (key_length, value_length) = if (first | second) & MORE == 0 {
        key += 2;
        (first.into(), second.into())
    } else {
        (read_length(bytes, &mut key)?, read_length(bytes, &mut key)?)
    };
    Some(Slot { start, key, value: key + key_length, end: key + key_length + value_length })
}

#[inline(always)]
fn push_length(packed: &mut String, mut length: usize) {
    while length > usize::from(DIGIT) {
        packed.push(char::from(length as u8 & DIGIT | MORE));
        length >>= 6;
    }
    packed.push(char::from(length as u8 & DIGIT));
}

#[inline]
fn read_length(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut length = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        length |= usize::from(byte & DIGIT) << shift;
        if byte & MORE == 0 {
            return Some(length);
        }
        shift += 6;
    }
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        *self.packed == *other.packed
    }
}

impl Eq for Attributes {}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut attributes = Self::default();
        for (name, value) in entries {
            attributes.set(name.as_ref(), value.as_ref());
        }
        attributes
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn short_texts_differ_wherever_a_byte_does() {
        for len in 0..40 {
            let text = vec![7; len];
            assert!(is_same(&text, &text.clone()) && !is_same(&text, &vec![7; len + 1]));
            for at in 0..len {
                let mut other = text.clone();
                other[at] = 8;
                assert!(!is_same(&text, &other), "{at} of {len}");
            }
        }
    }

    fn edits() -> impl Strategy<Value = Vec<(String, Option<String>)>> {
        prop::collection::vec(("[abé]{0,2}", prop::option::of("[x한]{0,2}|y{60,70}|z{400}")), 0..20)
    }

    fn apply(attributes: &mut Attributes, edits: &[(String, Option<String>)]) {
        for (name, value) in edits {
            match value {
                Some(value) => attributes.set(name, value),
                None => attributes.remove(name),
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_as_a_map(edits in edits()) {
            let mut attributes = Attributes::default();
            apply(&mut attributes, &edits);
            let last: BTreeMap<_, _> = edits.into_iter().collect();
            prop_assert_eq!(attributes.iter().count(), last.values().flatten().count());
            let mut in_turn = attributes.in_turn();
            for (name, value) in &last {
                prop_assert_eq!(attributes.get(name), value.as_deref());
                prop_assert_eq!(in_turn(name), value.as_deref());
            }
        }

        #[test]
        fn changes_rebuild_the_later_version(first in edits(), then in edits()) {
            let mut base = Attributes::default();
            apply(&mut base, &first);
            let before = base.clone();
            base.share();
            let mut later = base.clone();
            apply(&mut later, &then);
            prop_assert_eq!(&base, &before);
            let mut spans = Vec::new();
            let added: Vec<_> = later.changes_from(&base, &mut spans).collect();
            prop_assert!(added.len() <= then.len());
            let mut rebuilt = base.kept(&spans, 0);
            let text = |bytes| str::from_utf8(bytes).unwrap();
            added.into_iter().for_each(|(name, value)| rebuilt.append(text(name), text(value)));
            prop_assert_eq!(rebuilt, later);
        }
    }
}
