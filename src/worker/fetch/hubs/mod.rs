//! What each hub has, and where its files are. Nothing here downloads a model.

pub(super) mod ai_hub;
pub(super) mod docker;
mod hugging_face;
mod modelscope;
mod repository;

pub(super) use self::{hugging_face::HuggingFace, modelscope::ModelScope, repository::Repository};
