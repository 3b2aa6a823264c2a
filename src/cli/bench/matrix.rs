//! What is benchmarked, from the flags or from each line of a matrix file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::shared::text_file;

/// What a heading may call each column, in small letters and with no punctuation. This is their usual order.
const COLUMNS: [&[&str]; 8] = [
    &["cellid", "id", "cell"],
    &["plugin", "pluginid"],
    &["device", "deviceid"],
    &["model", "modelpath", "modelpathorid"],
    &["tokenizer", "tokenizerpath"],
    &["mmproj", "mmprojpath", "projector"],
    &["images", "image", "imagepaths"],
    &["vlm", "chat"],
];
const PLUGIN: usize = 1;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Row {
    pub id: Option<String>,
    pub plugin: Option<String>,
    pub device: Option<String>,
    pub model: String,
    pub tokenizer: Option<PathBuf>,
    pub projector: Option<PathBuf>,
    pub images: Vec<PathBuf>,
    pub is_chat: bool,
}

/// A row for each line that is not blank, a comment or a heading, or why it is none.
pub(crate) fn read(path: &Path) -> Result<Vec<Result<Row>>> {
    let rows = parse(&text_file::read(path).with_context(|| path.display().to_string())?);
    if rows.is_empty() {
        bail!("{} has no cells", path.display());
    }
    Ok(rows)
}

fn parse(text: &str) -> Vec<Result<Row>> {
    let text = text.replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(|line| Vec::from_iter(line.split('\t').map(unquote)));
    let mut columns = Vec::from_iter(0..COLUMNS.len());
    let mut rows = Vec::new();
    for (number, fields) in (1..).zip(lines) {
        let row = match heading(&fields) {
            Some(Ok(named)) => {
                columns = named;
                continue;
            }
            _ if fields[0].starts_with('#') || fields.iter().all(String::is_empty) => continue,
            Some(Err(error)) => Err(error),
            None => row(&fields, &columns),
        };
        rows.push(row.with_context(|| format!("matrix line {number}")));
    }
    rows
}

/// If the line is a heading: for each of its fields, the column that it names.
fn heading(fields: &[String]) -> Option<Result<Vec<usize>>> {
    let column = |field: &String| {
        let name = field.to_ascii_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
        COLUMNS.iter().position(|names| names.contains(&&*name))
    };
    let named = Vec::from_iter(fields.iter().map(column));
    // A cell's id may be a column's name, so one such name anywhere does not make a heading.
    let known = named.iter().flatten().count();
    if named.get(PLUGIN) != Some(&Some(PLUGIN)) && known < 3 && (known < 2 || known < named.len()) {
        return None;
    }
    // A name that is not known stands for the usual column of its place, unless another has taken that.
    let columns = named.iter().enumerate().map(|(place, &column)| match column {
        Some(column) => Ok(column),
        None if !named.contains(&Some(place)) => Ok(place),
        None if fields[place].is_empty() => Ok(COLUMNS.len()),
        None => bail!("the heading has a column `{}`, which is not known", fields[place]),
    });
    Some(columns.collect())
}

/// A spreadsheet puts quotes around a field that has a comma.
fn unquote(field: &str) -> String {
    let quoted = field.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| field.trim().into(), |inner| inner.trim().replace("\"\"", "\""))
}

/// `columns` has the column of each place. Places beyond it have their usual ones.
fn row(fields: &[String], columns: &[usize]) -> Result<Row> {
    let least = columns.len().min(4);
    ensure!(fields.len() >= least, "need at least {least} tab-separated fields, got {}", fields.len());
    let column_of = |place| columns.get(place).copied().unwrap_or(place);
    let filled = || fields.iter().enumerate().filter(|(_, field)| !field.is_empty());
    ensure!(filled().all(|(place, _)| column_of(place) < COLUMNS.len()), "it has more than 8 fields");
    let field =
        |column| filled().find(|&(place, _)| column_of(place) == column).map(|(_, field)| field.clone());
    let images = field(6).unwrap_or_default();
    Ok(Row {
        id: Some(field(0).context("the cell's id is empty")?),
        plugin: field(PLUGIN).map(|plugin| plugin.to_lowercase()),
        device: field(2),
        model: field(3).context("the model is empty")?,
        tokenizer: field(4).map(PathBuf::from),
        projector: field(5).map(PathBuf::from),
        images: images.split(',').map(str::trim).filter(|path| !path.is_empty()).map(PathBuf::from).collect(),
        is_chat: field(7).is_some(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rows(text: &str) -> Vec<Result<Row, String>> {
        parse(text).into_iter().map(|row| row.map_err(|error| format!("{error:#}"))).collect()
    }

    #[test]
    fn a_spreadsheets_file_reads_like_a_typed_one() {
        let typed = rows("# cells\na\tllama_cpp\tcpu\tm.gguf\t\t\tx.png,y.png\t1\n");
        let saved = "Cell ID\tPlugin\tDevice\tModel\r\n\t\t\t\r\n a \tLLAMA_CPP\tcpu\tm.gguf\t\t\t\"x.png, y.png\"\t1\t\t\r";
        assert_eq!((rows(saved), typed[0].as_ref().unwrap().images.len()), (typed.clone(), 2));
    }

    #[test]
    fn a_heading_gives_the_order_of_the_columns() {
        let usual = rows("a\tqairt\tnpu\tm\t\t\tx.png");
        assert_eq!(rows("Model\tImages\tdevice\tplugin\tcell_id\nm\tx.png\tnpu\tqairt\ta"), usual);
        assert_eq!(rows("name\tplugin\twhere\tfile\na\tqairt\tnpu\tm\t\t\tx.png"), usual);
        let error = "matrix line 1: the heading has a column `name`, which is not known";
        assert_eq!(rows("model\tplugin\tdevice\tname"), [Err(error.into())]);
    }

    #[test]
    fn a_bad_line_is_named_and_the_rest_are_read() {
        let read = rows("\r\na,qairt,npu,m\r\nb\tqairt\tnpu\t\r\nc\t\t\tm");
        assert_eq!(read[0], Err("matrix line 2: need at least 4 tab-separated fields, got 1".into()));
        assert_eq!(read[1], Err("matrix line 3: the model is empty".into()));
        assert_eq!(read[2], Ok(Row { id: Some("c".into()), model: "m".into(), ..Row::default() }));
    }

    proptest! {
        #[test]
        fn any_cells_read_the_same_however_a_spreadsheet_quotes_them_and_ends_its_lines(
            lines in prop::collection::vec(prop::collection::vec("([a-z]([ ,\"#é]?[a-z]){0,3})?", 1..10), 1..5),
            ending in "\r\n|\r|\n",
        ) {
            let write = |field: fn(&String) -> String, ending: &str| {
                Vec::from_iter(lines.iter().map(|line| Vec::from_iter(line.iter().map(field)).join("\t"))).join(ending)
            };
            let saved = write(|field| format!("\"{}\"", field.replace('"', "\"\"")), &ending);
            prop_assert_eq!(rows(&saved), rows(&write(String::clone, "\n")));
        }
    }
}
