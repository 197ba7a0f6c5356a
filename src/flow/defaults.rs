//! Default values of properties, as in `#[serde(default = "defaults::seconds::<30>")]`.

use std::num::NonZeroU64;

use super::{Duration, Size, Template};

pub(crate) fn yes() -> bool {
    true
}

pub(crate) fn seconds<const N: u64>() -> Duration {
    Duration::from_millis(N * 1000)
}

pub(crate) fn mebibytes<const N: u64>() -> Size {
    Size(N << 20)
}

/// For any of the `NonZero` types.
pub(crate) fn number<T: TryFrom<NonZeroU64>, const N: u64>() -> T {
    let number = const { NonZeroU64::new(N).expect("it is not 0") };
    T::try_from(number).ok().expect("it fits the property's type")
}

pub(crate) fn filename() -> Template {
    Template::fixed("${filename}")
}
