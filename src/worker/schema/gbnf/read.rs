//! Reads the text of a grammar in GBNF, llama.cpp's notation.

use std::{collections::HashMap, ops::RangeInclusive};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::shared::job::Token;

/// How deep parentheses may nest.
const DEEPEST_GROUP: usize = 200;
/// The highest number in braces.
const MOST_REPETITIONS: u32 = 1 << 20;

/// The alternatives of one rule. A group in parentheses is a rule too.
pub(super) type Rule = Vec<Vec<Term>>;

pub(super) struct Term {
    pub atom: Atom,
    /// The least and the most times that it occurs, if that is not once.
    pub repetitions: Option<(u32, Option<u32>)>,
}

pub(super) enum Atom {
    Text(String),
    Character { ranges: Vec<RangeInclusive<char>>, is_negated: bool },
    Token { id: Token, is_negated: bool },
    Rule(usize),
}

/// Gives the rules, of which the first is `root`. `find_token` is given what is written as `<think>` or `<[7]>`.
pub(super) fn read(text: &str, find_token: &dyn Fn(&str) -> Option<Token>) -> Result<Vec<Rule>> {
    let mut reader = Reader { rest: text, find_token, rules: Vec::new(), names: HashMap::new() };
    reader.number("root");
    if let Err(error) = reader.definitions() {
        let line = 1 + text[..text.len() - reader.rest.len()].matches('\n').count();
        bail!("{error}, in line {line}");
    }
    let undefined = reader.names.iter().filter(|&(_, &number)| reader.rules[number].is_empty());
    match undefined.min_by_key(|&(_, number)| number) {
        Some((name, _)) => bail!("the rule `{name}` is not defined"),
        None => Ok(reader.rules),
    }
}

struct Reader<'a> {
    rest: &'a str,
    find_token: &'a dyn Fn(&str) -> Option<Token>,
    /// A rule has no alternative until it is defined.
    rules: Vec<Rule>,
    names: HashMap<&'a str, usize>,
}

impl<'a> Reader<'a> {
    fn definitions(&mut self) -> Result<()> {
        self.skip_space(true);
        while !self.rest.is_empty() {
            let number = self.name().context("expected the name of a rule")?;
            self.skip_space(false);
            self.expect("::=")?;
            self.skip_space(true);
            self.rules[number] = self.alternatives(0)?;
            ensure!(
                self.rest.is_empty() || self.rest.starts_with(['\r', '\n']),
                "expected the end of the rule"
            );
            self.skip_space(true);
        }
        Ok(())
    }

    fn alternatives(&mut self, depth: usize) -> Result<Rule> {
        ensure!(depth <= DEEPEST_GROUP, "parentheses nest over {DEEPEST_GROUP} deep");
        let mut alternatives = vec![self.sequence(depth)?];
        while self.take("|") {
            self.skip_space(true);
            alternatives.push(self.sequence(depth)?);
        }
        Ok(alternatives)
    }

    /// Outside of parentheses, the end of the line ends it.
    fn sequence(&mut self, depth: usize) -> Result<Vec<Term>> {
        let mut terms = Vec::<Term>::new();
        loop {
            if let Some(atom) = self.atom(depth)? {
                terms.push(Term { atom, repetitions: None });
            } else if let Some(repetitions) = self.repetitions()? {
                let term = terms.pop().context("nothing comes before a repetition")?;
                let atom = if term.repetitions.is_some() { self.group(vec![vec![term]]) } else { term.atom };
                terms.push(Term { atom, repetitions: Some(repetitions) });
            } else {
                return Ok(terms);
            }
            self.skip_space(depth > 0);
        }
    }

    fn atom(&mut self, depth: usize) -> Result<Option<Atom>> {
        Ok(if self.take("\"") {
            let mut text = String::new();
            while !self.take("\"") {
                text.push(char::from_u32(self.code_point()?).context("an escape is not a character")?);
            }
            Some(Atom::Text(text))
        } else if self.take("[") {
            Some(self.class()?)
        } else if self.take(".") {
            Some(Atom::Character { ranges: vec!['\0'..=char::MAX], is_negated: false })
        } else if self.take("(") {
            self.skip_space(true);
            let alternatives = self.alternatives(depth + 1)?;
            self.expect(")")?;
            Some(self.group(alternatives))
        } else if self.rest.starts_with(['<', '!']) {
            let is_negated = self.take("!");
            let end = self.rest.find('>').context("expected `>`")?;
            let (written, rest) = self.rest.split_at(end + 1);
            let id = (self.find_token)(written)
                .ok_or_else(|| anyhow!("`{written:.40}` is not one token of the model"))?;
            self.rest = rest;
            Some(Atom::Token { id, is_negated })
        } else {
            self.name().map(Atom::Rule)
        })
    }

    fn class(&mut self) -> Result<Atom> {
        let is_negated = self.take("^");
        let mut ranges = Vec::new();
        while !self.take("]") {
            let first = self.code_point()?;
            let last =
                if !self.rest.starts_with("-]") && self.take("-") { self.code_point()? } else { first };
            // Grammars name surrogates and numbers beyond Unicode, which are not characters.
            let mut characters = (first..=last.min(char::MAX.into())).filter_map(char::from_u32);
            ranges.extend(characters.next().map(|first| first..=characters.next_back().unwrap_or(first)));
        }
        ensure!(is_negated || !ranges.is_empty(), "a class has no character");
        Ok(Atom::Character { ranges, is_negated })
    }

    fn code_point(&mut self) -> Result<u32> {
        let character = self.character()?;
        if character != '\\' {
            return Ok(character.into());
        }
        let length = match self.character()? {
            'x' => 2,
            'u' => 4,
            'U' => 8,
            't' => return Ok('\t'.into()),
            'r' => return Ok('\r'.into()),
            'n' => return Ok('\n'.into()),
            own @ ('\\' | '"' | '[' | ']' | '-') => return Ok(own.into()),
            other => bail!("`\\{other}` is not an escape"),
        };
        let mut number = 0;
        for _ in 0..length {
            number = 16 * number + self.character()?.to_digit(16).context("expected a hexadecimal digit")?;
        }
        Ok(number)
    }

    fn repetitions(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        for (sign, repetitions) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.take(sign) {
                return Ok(Some(repetitions));
            }
        }
        if !self.take("{") {
            return Ok(None);
        }
        let least = self.count().context("expected a number")?;
        let most = if self.take(",") { self.count() } else { Some(least) };
        self.expect("}")?;
        ensure!(least <= MOST_REPETITIONS, "a repetition is over {MOST_REPETITIONS} times");
        ensure!(most.is_none_or(|most| least <= most), "a repetition's least is above its most");
        // No reply is long enough to reach a higher bound.
        Ok(Some((least, most.filter(|&most| most <= MOST_REPETITIONS))))
    }

    fn count(&mut self) -> Option<u32> {
        self.skip_space(true);
        let digits = self.take_while(|character| character.is_ascii_digit());
        self.skip_space(true);
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
    }

    /// The number of the rule that is named next.
    fn name(&mut self) -> Option<usize> {
        let name = self.take_while(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
        (!name.is_empty()).then(|| self.number(name))
    }

    fn number(&mut self, name: &'a str) -> usize {
        *self.names.entry(name).or_insert_with(|| {
            self.rules.push(Rule::new());
            self.rules.len() - 1
        })
    }

    fn group(&mut self, alternatives: Rule) -> Atom {
        self.rules.push(alternatives);
        Atom::Rule(self.rules.len() - 1)
    }

    /// Skips comments too.
    fn skip_space(&mut self, crosses_lines: bool) {
        let is_line_end = |character| matches!(character, '\r' | '\n');
        loop {
            self.take_while(|character| {
                matches!(character, ' ' | '\t' | '\u{feff}') || crosses_lines && is_line_end(character)
            });
            if !self.take("#") {
                return;
            }
            self.take_while(|character| !is_line_end(character));
        }
    }

    fn character(&mut self) -> Result<char> {
        let character = self.rest.chars().next().context("the grammar ends too soon")?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        ensure!(self.take(text), "expected `{text}`");
        Ok(())
    }

    fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|next| !fits(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}
