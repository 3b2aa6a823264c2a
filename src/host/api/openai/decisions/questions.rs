//! A question as clients send it, and the checks that make it valid.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    host::{
        api::{
            body::Undeclared, error::ApiError, fields::RequestContext, limits,
            openai::responses::InputContent,
        },
        service::decide::{Options, Question},
    },
    shared::job::{Message, Role},
};

#[derive(Deserialize, ToSchema)]
pub(super) struct QuestionParam {
    r#type: QuestionType,
    /// It is given back with the answer.
    name: Option<String>,
    instructions: InputContent,
    /// Of a choice: from 2 to 255, with different values.
    choices: Option<Vec<ChoiceParam>>,
    /// Of a score: from 2 to 255, the lowest first.
    levels: Option<Vec<LevelParam>>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum QuestionType {
    Predicate,
    Choice,
    Score,
}

#[derive(Deserialize, ToSchema)]
struct ChoiceParam {
    value: ChoiceValue,
    description: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string, true or false")]
pub(super) enum ChoiceValue {
    Text(String),
    Flag(bool),
}

#[derive(Deserialize, ToSchema)]
struct LevelParam {
    label: String,
    description: Option<String>,
}

/// What an answer repeats of its question.
pub(super) struct Form {
    pub name: Option<String>,
    pub kind: Kind,
}

pub(super) enum Kind {
    Predicate,
    Choice(Vec<ChoiceValue>),
    /// The labels of its levels.
    Score(Vec<String>),
}

impl QuestionParam {
    pub(super) async fn validate(
        self,
        path: &str,
        context: &mut RequestContext,
    ) -> Result<(Question, Form), ApiError> {
        context.warnings.ignore_all(&self.undeclared, &format!("{path}."), |_, _| false)?;
        let (options, kind) = match (self.r#type, self.choices, self.levels) {
            (QuestionType::Predicate, None, None) => (Options::YesOrNo, Kind::Predicate),
            (QuestionType::Choice, Some(choices), None) => {
                let options = choices.into_iter().map(|choice| (choice.value, choice.description));
                let (options, values) = listed(options.collect(), &format!("{path}.choices"))?;
                (options, Kind::Choice(values))
            }
            (QuestionType::Score, None, Some(levels)) => {
                let options = levels.into_iter().map(|level| (level.label, level.description));
                let (options, labels) = listed(options.collect(), &format!("{path}.levels"))?;
                (options, Kind::Score(labels))
            }
            _ => {
                return Err(ApiError::invalid(
                    path,
                    "needs `choices` if it is a choice, `levels` if it is a score, and otherwise neither",
                ));
            }
        };
        let mut instructions = Message::new(Role::User);
        self.instructions
            .add_to(&mut instructions, &format!("{path}.instructions"), &mut context.fetcher)
            .await?;
        Ok((Question { instructions, options }, Form { name: self.name, kind }))
    }
}

/// Takes each option's value and description. Gives them as the model is to read them, and the values.
fn listed<T: Serialize + PartialEq>(
    options: Vec<(T, Option<String>)>,
    param: &str,
) -> Result<(Options, Vec<T>), ApiError> {
    if !(2..=limits::OPTIONS).contains(&options.len()) {
        let complaint = format!("has {} options, and takes from 2 to {}", options.len(), limits::OPTIONS);
        return Err(ApiError::invalid(param, complaint));
    }
    let (values, descriptions): (Vec<T>, Vec<_>) = options.into_iter().unzip();
    if let Some(index) = first_repeat(&values) {
        return Err(ApiError::invalid(&format!("{param}[{index}]"), "repeats an earlier option"));
    }
    let descriptions = descriptions.into_iter().map(|text| text.filter(|text| !text.is_empty()));
    let names = names(&Vec::from_iter(values.iter().map(|value| json!(value))));
    Ok((Options::Listed(names.into_iter().zip(descriptions).collect()), values))
}

/// The values as plain text. They are JSON if that would leave one blank, on several lines or like another.
fn names(values: &[Value]) -> Vec<String> {
    let plain = Vec::from_iter(
        values
            .iter()
            .map(|value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())),
    );
    let is_unclear = |name: &String| name.is_empty() || name.contains(['\r', '\n']);
    if plain.iter().any(is_unclear) || first_repeat(&plain).is_some() {
        return values.iter().map(Value::to_string).collect();
    }
    plain
}

fn first_repeat<T: PartialEq>(items: &[T]) -> Option<usize> {
    (0..items.len()).find(|&index| items[..index].contains(&items[index]))
}
