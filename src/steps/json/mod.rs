//! Processors for content that is JSON.

mod attributes_to_json;
mod evaluate_json_path;
mod split_json;
mod transform_json;
mod validate_json;

pub(crate) use attributes_to_json::AttributesToJson;
pub(crate) use evaluate_json_path::EvaluateJsonPath;
pub(crate) use split_json::SplitJson;
pub(crate) use transform_json::TransformJson;
pub(crate) use validate_json::ValidateJson;
