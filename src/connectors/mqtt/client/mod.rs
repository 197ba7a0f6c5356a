//! The running parts.
//!
//! Of `rumqttc` they use only the packets. Its event loop cannot stop reading and still keep the
//! connection alive, which back pressure needs, and it holds each message in memory as a whole.

mod link;
mod packet;
mod pipe;
mod sender;
mod subscriber;
mod subscription;

pub(super) use sender::sender;
pub(super) use subscriber::subscriber;

/// 23 letters and digits, which is what every broker must accept.
fn new_client_id() -> String {
    format!("flowfile{:015x}", uuid::Uuid::new_v4().as_u64_pair().1 >> 4)
}
