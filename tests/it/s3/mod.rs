//! The S3 processors: against SeaweedFS, and against a mock for what no real server does on demand.
//! Every service here has keys and a loopback endpoint.

mod connections;
mod mocked;
mod objects;
pub mod seaweed;

pub const ACCESS_KEY: &str = "test-access";
pub const SECRET_KEY: &str = "test-s3cret";

/// The `services` of a flow: `b`, whose secret key is the parameter `key`.
fn service(port: u16) -> String {
    format!(
        "
parameters: {{key: {{type: secret, default: {SECRET_KEY}}}}}
services:
  b:
    type: S3
    properties: {{endpoint: 'http://127.0.0.1:{port}', bucket: archive, access_key: {ACCESS_KEY}, secret_key: '#{{key}}'}}"
    )
}

/// A flow in which `source` feeds a PutS3Object.
fn putting(port: u16, source: &str, properties: &str) -> String {
    service(port)
        + &format!(
            "
processors:
  make: {source}
  put: {{type: PutS3Object, retry: {{max_backoff: 500ms}}, properties: {{service: b, {properties}}}}}
connections: [{{from: make, to: put}}]
"
        )
}
