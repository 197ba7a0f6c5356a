//! CompressContent and DecompressContent.

use std::io::Read;

use crate::pipe::Pipe;

const FORMATS: [&str; 2] = ["gzip", "zstd"];

fn text() -> String {
    (0..40_000).map(|n| format!("line {n}\n")).collect()
}

/// [`text`] and nothing, as the processor compresses them.
fn compressed(format: &str) -> [Vec<u8>; 2] {
    let step = format!("{{type: CompressContent, properties: {{format: {format}}}}}");
    let pipe = Pipe::run(&[&step], &[("text", text().as_bytes()), ("empty", b"")]);
    ["text", "empty"].map(|name| pipe.bytes(name).concat())
}

fn decompress(format: &str, max_size: usize) -> String {
    format!("{{type: DecompressContent, properties: {{format: {format}, max_size: {max_size} B}}}}")
}

#[test]
fn other_programs_can_read_what_is_compressed() {
    let mut unzipped = String::new();
    flate2::read::GzDecoder::new(&compressed("gzip")[0][..]).read_to_string(&mut unzipped).unwrap();
    assert!(unzipped == text());
    assert!(zstd::decode_all(&compressed("zstd")[0][..]).unwrap() == text().as_bytes());
}

#[test]
fn streams_in_a_row_are_read_as_one_up_to_the_limit() {
    for format in FORMATS {
        let [one, empty] = compressed(format);
        let (two, three) = ([&one[..], &empty, &one].concat(), one.repeat(3));
        let files: [(&str, &[u8]); 3] = [("empty", &empty), ("two", &two), ("three", &three)];
        let pipe = Pipe::run(&[&decompress(format, text().len() * 2)], &files);
        assert_eq!(pipe.texts("empty"), [""]);
        assert!(pipe.texts("two") == [text().repeat(2)]);
        pipe.fails("three", "grows past `max_size`");
    }
}

#[test]
fn a_cut_or_damaged_stream_fails_once_with_no_output() {
    for format in FORMATS {
        let [whole, _] = compressed(format);
        let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
        let (cut, invalid) = ("is cut short after", format!("not valid {format} at byte"));
        let cases = [
            ("half", whole[..whole.len() / 2].to_vec(), cut),
            ("last", whole[..whole.len() - 1].to_vec(), cut),
            ("nothing", Vec::new(), cut),
            ("middle", flipped(whole.len() / 2), &invalid),
            ("checksum", flipped(whole.len() - 2), &invalid),
            ("plain", text().into_bytes(), &invalid),
            ("trailed", [&whole[..], b"and then some more"].concat(), &invalid),
        ];
        let mut files: Vec<_> = cases.iter().map(|(name, bytes, _)| (*name, &bytes[..])).collect();
        files.push(("whole", &whole));
        let pipe = Pipe::run(&[&decompress(format, 1 << 30)], &files);
        cases.iter().for_each(|(name, _, reason)| pipe.fails(name, reason));
        assert!(pipe.texts("whole") == [text()]);
    }
}

#[test]
fn zeros_that_pad_a_stream_are_passed_over_and_nothing_else_is() {
    for format in FORMATS {
        let [one, _] = compressed(format);
        let padded = |zeros, more: &[u8]| [&one[..], &vec![0; zeros], more].concat();
        let files = [
            ("byte", padded(1, b"")),
            ("blocks", padded(200_000, b"")),
            ("twice", padded(512, &padded(512, b""))),
            ("trailed", padded(512, b"and then some more")),
            ("stray", padded(512, b"x")),
            ("zeros", vec![0; 512]),
        ];
        let files = files.each_ref().map(|(name, bytes)| (*name, &bytes[..]));
        let pipe = Pipe::run(&[&decompress(format, 1 << 30)], &files);
        assert!(pipe.texts("byte") == [text()] && pipe.texts("blocks") == [text()]);
        assert!(pipe.texts("twice") == [text().repeat(2)]);
        ["trailed", "stray", "zeros"].iter().for_each(|name| pipe.fails(name, format));
    }
}
