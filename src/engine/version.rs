//! The versions of a flow, which its transactions name by the start of their hashes.
//!
//! The running version and the one before it are stored in the flow's state. So the history holds a
//! version for as long as it holds any step that ran under it.

use super::outline::save_state;
use crate::check::CheckedFlow;
use crate::flow::Frozen;
use crate::processor::state::{decode, encode};
use crate::processor::wiring::Common;
use crate::store::{self, Memory};

/// A processor that a reload leaves running may still commit under the second.
const KEYS: [&[u8]; 2] = [b"version", b"version before"];
/// Every snapshot holds the versions, so a larger one is not kept.
const MOST_BYTES: usize = 4 << 20;

pub(super) fn of(flow: &CheckedFlow) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| flow.hash()[at]))
}

pub(super) fn save(flow: &CheckedFlow, common: &Common) -> store::Result<()> {
    let new = encode(&(of(flow), flow.frozen()));
    if new.len() > MOST_BYTES {
        return Ok(());
    }
    let old = common.store.state(flow.name(), KEYS[0])?;
    save_state(common, flow.name(), vec![(KEYS[0].into(), Some(new)), (KEYS[1].into(), old)])
}

/// The version of the flow called `flow` that ran last.
pub(crate) fn latest(memory: &Memory, flow: &str) -> Option<Frozen> {
    decode::<(u64, Frozen)>(memory.state_value(flow, KEYS[0])?).ok().map(|(_, frozen)| frozen)
}

/// That version of the flow called `flow`, if `memory` holds it.
pub(crate) fn recorded(memory: &Memory, flow: &str, version: u64) -> Option<Frozen> {
    let values = memory.resident_state(flow).filter(|(key, _)| KEYS.contains(key));
    let mut versions = values.filter_map(|(_, value)| decode::<(u64, Frozen)>(value).ok());
    versions.find(|(hash, _)| *hash == version).map(|(_, frozen)| frozen)
}

/// The same value of the state under `key`, without passwords. `None` if it is not a version.
pub(super) fn redacted(key: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let (hash, frozen): (u64, Frozen) = KEYS.contains(&key).then(|| decode(value).ok())??;
    Some(encode(&(hash, frozen.redacted())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::check::{CheckedFlow, check};
    use crate::flow::{Options, Source};

    fn checked(source: Source, options: &Options) -> CheckedFlow {
        let report = check(source, options, &crate::builtin::registry());
        assert!(!report.has_errors(), "{}", report.render(false));
        report.into_flow().unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_stored_version_is_the_same_flow(value in any::<String>(), bare in "1\\.10|010|no|true|~|a b") {
            let text = format!("
version: 1
name: t
parameters: {{given: {{}}, size: {{type: int, default: 7}}}}
processors:
  make: &make
    type: GenerateFlowFile
    properties:
      count: '#{{size}}'
      attributes: {{a: '#{{given}}', b: {bare}, 'é \"': \"##{{size}}\\\\\\u2028\"}}
  again: {{<<: *make, drop: [success]}}
  end:
    type: Discard
    drop: []
    properties:
connections: [{{from: make, to: end}}]");
            let options = Options { parameters: [("given".into(), value)].into(), ..Options::default() };
            let flow = checked(Source::new("t.yaml", &text), &options);
            let (source, options) = flow.frozen().thaw();
            prop_assert_eq!(checked(source, &options).hash(), flow.hash());
        }
    }
}
