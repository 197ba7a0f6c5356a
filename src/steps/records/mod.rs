//! Processors that work on the records inside a FlowFile.

mod aggregate_record;
mod convert_record;
mod join_record;
mod lookup_record;
mod merge_record;
mod partition_record;
mod query_record;
mod route_record;
mod split_record;
mod update_record;
mod validate_record;

pub(crate) use aggregate_record::AggregateRecord;
pub(crate) use convert_record::ConvertRecord;
pub(crate) use join_record::JoinRecord;
pub(crate) use lookup_record::LookupRecord;
pub(crate) use merge_record::MergeRecord;
pub(crate) use partition_record::PartitionRecord;
pub(crate) use query_record::QueryRecord;
pub(crate) use route_record::RouteRecord;
pub(crate) use split_record::SplitRecord;
pub(crate) use update_record::UpdateRecord;
pub(crate) use validate_record::ValidateRecord;
