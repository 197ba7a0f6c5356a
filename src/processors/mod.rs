//! The built-in processors: one file each, in a folder for each family.

mod attributes;
mod command;
mod content;
mod database;
mod dry_run;
mod files;
mod http;
mod json;
mod kafka;
mod lacking;
mod message;
mod mqtt;
mod nats;
mod records;
mod rounds;
mod s3;
mod sftp;
mod sockets;
mod syslog;
mod text;
mod tls;
mod traffic;
mod utility;

use crate::processor::Registry;

/// Every built-in processor. A program adds its own with [`Registry::with`].
pub fn registry() -> Registry {
    Registry::default()
        .with::<files::GetFile>()
        .with::<files::ListFile>()
        .with::<files::FetchFile>()
        .with::<files::TailFile>()
        .with::<files::PutFile>()
        .with_service::<sftp::Sftp>()
        .with::<sftp::GetSftp>()
        .with::<sftp::PutSftp>()
        .with::<syslog::ListenSyslog>()
        .with::<attributes::UpdateAttribute>()
        .with::<attributes::RouteOnAttribute>()
        .with::<text::SplitText>()
        .with::<text::ExtractText>()
        .with::<text::ReplaceText>()
        .with::<text::RouteOnContent>()
        .with::<json::SplitJson>()
        .with::<json::EvaluateJsonPath>()
        .with::<json::AttributesToJson>()
        .with::<json::TransformJson>()
        .with::<json::ValidateJson>()
        .with::<records::ConvertRecord>()
        .with::<records::RouteRecord>()
        .with::<records::UpdateRecord>()
        .with::<records::ValidateRecord>()
        .with::<records::PartitionRecord>()
        .with::<records::SplitRecord>()
        .with::<records::MergeRecord>()
        .with::<records::LookupRecord>()
        .with::<records::QueryRecord>()
        .with::<content::MergeContent>()
        .with::<content::CompressContent>()
        .with::<content::DecompressContent>()
        .with::<content::UnpackContent>()
        .with::<content::HashContent>()
        .with::<traffic::DetectDuplicate>()
        .with::<traffic::ControlRate>()
        .with_service::<database::Database>()
        .with::<database::QueryDatabaseTable>()
        .with::<database::ExecuteSql>()
        .with::<database::PutDatabaseRecord>()
        .with::<http::ListenHttp>()
        .with::<http::InvokeHttp>()
        .with::<http::PollHttp>()
        .with_service::<s3::S3>()
        .with::<s3::ListS3>()
        .with::<s3::FetchS3Object>()
        .with::<s3::PutS3Object>()
        .with::<command::ExecuteCommand>()
        .with_service::<kafka::Kafka>()
        .with::<kafka::ConsumeKafka>()
        .with::<kafka::PublishKafka>()
        .with_service::<mqtt::Mqtt>()
        .with::<mqtt::ConsumeMqtt>()
        .with::<mqtt::PublishMqtt>()
        .with_broker::<nats::Nats>()
        .with::<nats::ConsumeNats>()
        .with::<nats::PublishNats>()
        .with::<utility::GenerateFlowFile>()
        .with::<utility::LogAttribute>()
        .with::<utility::LogMessage>()
        .with::<utility::Discard>()
        .with::<utility::Hold>()
}
