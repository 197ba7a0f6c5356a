//! Where one message ends and the next begins.
//!
//! On a connection a message has its length and a space before it, or a line feed or NUL after it
//! (RFC 6587). Each message may choose. Digits count as a length if a priority follows them, or if
//! the message before had a length, so that a stray line which starts with a number stays a line.

use memchr::memchr2;

const TOO_LONG: &str = "is longer than `max_size`";
const CUT_OFF: &str = "was cut off by the end of its connection";
/// The most digits of a length.
const LENGTH_DIGITS: usize = 9;

pub(super) struct Frame {
    pub bytes: Vec<u8>,
    /// Why it is not one whole message.
    pub problem: Option<&'static str>,
}

impl Frame {
    /// One message, less any line end. `None` if that leaves nothing.
    pub fn whole(bytes: &[u8], max_bytes: usize) -> Option<Self> {
        let len = bytes.iter().rposition(|byte| !b"\r\n\0".contains(byte))? + 1;
        Some(Self { bytes: bytes[..len].into(), problem: (len > max_bytes).then_some(TOO_LONG) })
    }

    fn broken(bytes: &[u8], problem: &'static str) -> Option<Self> {
        (!bytes.is_empty()).then(|| Self { bytes: bytes.into(), problem: Some(problem) })
    }
}

#[derive(Default)]
pub(super) struct Framer {
    buffer: Vec<u8>,
    /// How much of `buffer` is used up.
    start: usize,
    within: Within,
    /// Whether pieces of this message have been given out.
    is_too_long: bool,
    was_counted: bool,
}

#[derive(Clone, Copy, Default)]
enum Within {
    #[default]
    Nothing,
    /// A message of which so many bytes are left.
    Counted(usize),
    /// A line, which does not end within so many bytes.
    Line(usize),
}

impl Framer {
    /// Where to append what arrives.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        &mut self.buffer
    }

    /// The next frame, or `None` until more arrives.
    pub fn next(&mut self, max_bytes: usize) -> Option<Frame> {
        loop {
            let rest = &self.buffer[self.start..];
            let (len, is_last) = match self.within {
                Within::Nothing => {
                    self.begin()?;
                    continue;
                }
                Within::Counted(left) if rest.len() < left.min(max_bytes) => return None,
                Within::Counted(left) => (left.min(max_bytes), left <= max_bytes),
                Within::Line(searched) => {
                    // A line of the greatest length may still end in CRLF.
                    let window = &rest[..rest.len().min(max_bytes + 2)];
                    let from = searched.min(window.len());
                    match memchr2(b'\n', 0, &window[from..]) {
                        Some(at) => (from + at + 1, true),
                        None if window.len() == max_bytes + 2 => (max_bytes, false),
                        None => {
                            self.within = Within::Line(window.len());
                            return None;
                        }
                    }
                }
            };
            let frame = if is_last {
                Frame::whole(&rest[..len], if self.is_too_long { 0 } else { max_bytes })
            } else {
                Frame::broken(&rest[..len], TOO_LONG)
            };
            self.start += len;
            self.is_too_long = !is_last;
            self.within = match self.within {
                _ if is_last => Within::Nothing,
                Within::Counted(left) => Within::Counted(left - len),
                _ => Within::Line(0),
            };
            if frame.is_some() {
                return frame;
            }
        }
    }

    /// Finds out how the next message is framed, if enough of it is there.
    fn begin(&mut self) -> Option<()> {
        self.start +=
            self.buffer[self.start..].iter().take_while(|it| b"\r\n\0".contains(it)).count();
        let rest = &self.buffer[self.start..];
        let digits = rest.iter().take(LENGTH_DIGITS).take_while(|it| it.is_ascii_digit()).count();
        self.was_counted = match rest[digits..] {
            [] => return None,
            _ if digits == 0 => false,
            [b' '] => return None,
            [b' ', first, ..] => first == b'<' || self.was_counted,
            _ => false,
        };
        self.within = Within::Line(0);
        if self.was_counted {
            let len = rest[..digits].iter().fold(0, |len, it| len * 10 + usize::from(it - b'0'));
            self.within = Within::Counted(len);
            self.start += digits + 1;
        }
        Some(())
    }

    /// What is left when the connection ends. A sender that closes it has ended its last line.
    pub fn finish(&self, is_closed: bool, max_bytes: usize) -> Option<Frame> {
        let rest = &self.buffer[self.start..];
        match self.within {
            _ if self.is_too_long => Frame::broken(rest, TOO_LONG),
            Within::Line(_) | Within::Nothing if is_closed => Frame::whole(rest, max_bytes),
            _ => Frame::broken(rest, CUT_OFF),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn frames(text: &str, block: usize) -> Vec<(String, Option<&'static str>)> {
        let (mut framer, mut frames) = (Framer::default(), Vec::new());
        for bytes in text.as_bytes().chunks(block) {
            framer.buffer().extend_from_slice(bytes);
            frames.extend(std::iter::from_fn(|| framer.next(6)));
        }
        frames.extend(framer.finish(true, 6));
        frames.into_iter().map(|it| (String::from_utf8(it.bytes).unwrap(), it.problem)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_do_not_depend_on_where_reads_end(text in "[1-3 <a\r\n]{0,40}", block in 1..5_usize) {
            prop_assert_eq!(frames(&text, block), frames(&text, 100));
        }

        #[test]
        fn both_framings_keep_every_byte(
            messages in prop::collection::vec(("<[1a ]{0,15}", any::<bool>()), 0..6),
        ) {
            let framed = messages.iter().map(|(text, is_counted)| match is_counted {
                true => format!("{} {text}", text.len()),
                false => format!("{text}\r\n"),
            });
            let frames = frames(&framed.collect::<String>(), 3);
            let all = messages.iter().map(|(text, _)| text.as_str());
            prop_assert_eq!(String::from_iter(frames.iter().map(|it| &*it.0)), all.clone().collect::<String>());
            let whole = frames.iter().filter(|it| it.1.is_none()).map(|it| &*it.0);
            prop_assert!(whole.eq(all.filter(|text| text.len() <= 6)));
        }
    }
}
