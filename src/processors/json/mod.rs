//! Processors for content that is JSON.

mod attributes_to_json;
mod evaluate_json_path;
pub(super) mod query;
mod scanner;
mod split_json;
mod transform_json;
mod validate_json;
mod wanted;

pub(super) use attributes_to_json::AttributesToJson;
pub(super) use evaluate_json_path::EvaluateJsonPath;
pub(super) use split_json::SplitJson;
pub(super) use transform_json::TransformJson;
pub(super) use validate_json::ValidateJson;
