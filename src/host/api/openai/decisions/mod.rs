//! `POST /v1/decisions`: questions about an input, answered with probabilities.

mod answers;
mod questions;

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use self::{answers::DecisionObject, questions::QuestionParam};
use super::responses::{Input, in_own_terms, messages};
use crate::host::{
    api::{
        app::App,
        body::{self, JsonBody, Undeclared},
        error::ApiError,
        fields::{RequestContext, TargetFields},
        limits,
    },
    error::at_most,
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"input": "The parcel came late.", "questions": [{"type": "predicate", "instructions": "Is this a complaint?"}]}))]
pub(crate) struct DecisionRequest {
    input: Input,
    /// From 1 to 400. Each is asked apart from the others.
    #[schema(value_type = Vec<QuestionParam>)]
    questions: Vec<Value>,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

/// Answer questions about an input
#[utoipa::path(post, path = "/v1/decisions", operation_id = "create_decision", tag = "OpenAI", request_body = DecisionRequest, responses(
    (status = 200, description = "An answer for each question", body = DecisionObject),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn create(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<DecisionRequest>,
) -> Result<Json<DecisionObject>, ApiError> {
    let model = TargetFields::read(request.rest, &mut context, |_, _| false)?;
    if request.questions.is_empty() {
        return Err(ApiError::invalid("questions", "must not be empty"));
    }
    at_most("questions", request.questions.len(), limits::QUESTIONS, "questions")?;
    let input = messages(request.input.into_items()?, &mut context).await?;
    let mut questions = Vec::new();
    let mut forms = Vec::new();
    for (index, question) in request.questions.into_iter().enumerate() {
        let path = format!("questions[{index}]");
        let (question, form) =
            body::from_value::<QuestionParam>(question, &path)?.validate(&path, &mut context).await?;
        questions.push(question);
        forms.push(form);
    }
    let decisions = app.service.decide(&model, input, &questions).await.map_err(in_own_terms)?;
    Ok(Json(DecisionObject::new(decisions, forms, context.warnings.into_sentences())))
}
