//! Hashes, UUIDs and random numbers.

use data_encoding::HEXLOWER;
use sha2::Digest;
use uuid::Uuid;

use crate::expr::args::{Args, Compile};
use crate::expr::error::quote;
use crate::expr::function::{EvalResult, Function, Gives, Param, alone, arg, on_text};
use crate::expr::value::Value;

const NAMESPACE: &[Param] = &[arg("namespace", Uuid::KIND)];

pub(super) const FUNCTIONS: &[Function] = &[
    on_text("hash", &[arg("algorithm", Algorithm::KIND)], Gives::Text, |text, args| {
        Ok((args.compiled::<Algorithm>(0)?.0)(text.as_bytes()).into())
    })
    .doc("The hash in hex, by `MD2`, `MD5`, `SHA-1`, or a SHA-2 or SHA-3 such as `SHA-256`.")
    .example("${n:hash('MD5')}", "a1d0c6e83f027327d8461063f4ac58a6"),
    on_text("UUID3", NAMESPACE, Gives::Uuid, |text, args| named(&text, args, Uuid::new_v3))
        .doc("The version 3 UUID of the subject in `namespace`, which is a UUID.")
        .example("${name:UUID3(${UUID()}):substring(14, 15)}", "3"),
    on_text("UUID5", NAMESPACE, Gives::Uuid, |text, args| named(&text, args, Uuid::new_v5))
        .doc("The version 5 UUID of the subject in `namespace`.")
        .example("${name:UUID5(${UUID()}):substring(14, 15)}", "5"),
    alone("UUID", &[], Gives::Uuid, |args| {
        let [high, low] = args.draw();
        let bytes = Uuid::from_u64_pair(high, low).into_bytes();
        Ok(uuid::Builder::from_random_bytes(bytes).into_uuid().to_string().into())
    })
    .doc("A random UUID.")
    .example("${UUID():length()}", "36"),
    alone("random", &[], Gives::Int, |args| Ok(Value::Int((args.draw()[0] >> 1).cast_signed())))
        .doc("A random whole number that is not negative.")
        .example("${random():mod(6):lt(6)}", "true"),
];

fn named<'a>(text: &str, args: &Args<'_, 'a>, make: fn(&Uuid, &[u8]) -> Uuid) -> EvalResult<'a> {
    let namespace = args.try_compiled(0)?.map_or(Uuid::nil(), |namespace| *namespace);
    Ok(make(&namespace, text.as_bytes()).to_string().into())
}

impl Compile for Uuid {
    fn compile(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("{} is not a UUID", quote(text)))
    }
}

#[derive(Clone, Copy)]
struct Algorithm(fn(&[u8]) -> String);

const ALGORITHMS: &[(&str, Algorithm)] = &[
    ("MD2", Algorithm(hex::<md2::Md2>)),
    ("MD5", Algorithm(hex::<md5::Md5>)),
    ("SHA", Algorithm(hex::<sha1::Sha1>)),
    ("SHA-1", Algorithm(hex::<sha1::Sha1>)),
    ("SHA-224", Algorithm(hex::<sha2::Sha224>)),
    ("SHA-256", Algorithm(hex::<sha2::Sha256>)),
    ("SHA-384", Algorithm(hex::<sha2::Sha384>)),
    ("SHA-512", Algorithm(hex::<sha2::Sha512>)),
    ("SHA-512/224", Algorithm(hex::<sha2::Sha512_224>)),
    ("SHA-512/256", Algorithm(hex::<sha2::Sha512_256>)),
    ("SHA3-224", Algorithm(hex::<sha3::Sha3_224>)),
    ("SHA3-256", Algorithm(hex::<sha3::Sha3_256>)),
    ("SHA3-384", Algorithm(hex::<sha3::Sha3_384>)),
    ("SHA3-512", Algorithm(hex::<sha3::Sha3_512>)),
];

fn hex<D: Digest>(bytes: &[u8]) -> String {
    HEXLOWER.encode(&D::digest(bytes))
}

impl Compile for Algorithm {
    fn compile(name: &str) -> Result<Self, String> {
        let plain = |name: &str| name.replace('-', "").to_ascii_uppercase();
        let found = ALGORITHMS.iter().find(|(known, _)| plain(known) == plain(name));
        found.map(|(_, algorithm)| *algorithm).ok_or_else(|| {
            let names: Vec<_> = ALGORITHMS.iter().map(|(name, _)| *name).collect();
            format!("{} is not one of {}", quote(name), names.join(", "))
        })
    }
}
