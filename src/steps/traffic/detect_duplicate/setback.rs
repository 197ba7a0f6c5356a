//! Keeps `max_age` working after the clock was set far back.
//!
//! No key gets an earlier time than the key before it. So after a clock that was a year ahead is put
//! right, no key would be forgotten for a year. Instead, time goes on from the newest key's. The clock
//! may also be wrong now and have been right before, so that ends once it has caught up.

use bincode::{Decode, Encode};

/// Times are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct Setback {
    /// The newest key's time when the setback was noticed.
    from: i64,
    /// What is added to the clock while it shows less than `from`.
    pub by: i64,
}

impl Setback {
    /// The setback that holds when the clock shows `now` and the newest key has the time `latest`.
    /// One of `max_age` or less is ignored: it only makes keys last that much longer.
    pub fn at(now: i64, known: Option<Self>, latest: i64, max_age: i64) -> Option<Self> {
        let known = known.filter(|known| now < known.from);
        let time = now + known.map_or(0, |known| known.by);
        if latest - time > max_age { Some(Self { from: latest, by: latest - now }) } else { known }
    }
}

#[cfg(test)]
mod tests {
    use super::Setback;

    /// The times that keys get at these readings of the clock, with a `max_age` of 10.
    fn times<const N: usize>(readings: [i64; N]) -> [i64; N] {
        let mut setback = None;
        let mut latest = 0;
        readings.map(|now| {
            setback = Setback::at(now, setback, latest, 10);
            latest = latest.max(now + setback.map_or(0, |it| it.by));
            latest
        })
    }

    #[test]
    fn keys_age_after_a_clock_that_was_ahead_is_put_right() {
        assert_eq!(times([100, 900, 101, 105, 150]), [100, 900, 900, 904, 949]);
        assert_eq!(times([900, 101, 899, 900, 903]), [900, 900, 1698, 1698, 1701]);
    }

    #[test]
    fn keys_do_not_age_at_once_when_a_clock_that_was_behind_is_put_right() {
        assert_eq!(times([900, 1, 3, 904, 905]), [900, 900, 902, 904, 905]);
    }

    #[test]
    fn a_small_setback_is_waited_out() {
        assert_eq!(times([100, 95, 99, 101]), [100, 100, 100, 101]);
    }
}
