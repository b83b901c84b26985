//! Makes users' text safe to show beside other text, in a terminal or on a page.

use std::fmt::Write;

use unicode_bidi::{BidiClass, bidi_class};
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

const LEFT_TO_RIGHT_MARK: char = '\u{200e}';
/// Persian, Indic scripts and emoji need them, and they act only on their own word.
const JOINERS: [char; 2] = ['\u{200c}', '\u{200d}'];
/// No language needs more on one letter. A higher pile would cover the lines above and below.
const MOST_MARKS: usize = 4;

/// It moves the cursor, breaks the line, sets a direction or cannot be seen.
fn is_command(character: char) -> bool {
    use GeneralCategory::{Format, LineSeparator, ParagraphSeparator};
    if character.is_ascii() {
        return character.is_control();
    }
    let is_layout = matches!(character.general_category(), Format | LineSeparator | ParagraphSeparator);
    let is_harmless = character == LEFT_TO_RIGHT_MARK || JOINERS.contains(&character);
    character.is_control() || (is_layout && !is_harmless)
}

fn is_right_to_left(character: char) -> bool {
    !character.is_ascii() && matches!(bidi_class(character), BidiClass::R | BidiClass::AL | BidiClass::AN)
}

/// It is drawn on the letter before it.
fn is_mark(character: char) -> bool {
    !character.is_ascii() && bidi_class(character) == BidiClass::NSM
}

/// One line in which no character reorders or hides another. Each that would becomes U+FFFD.
///
/// Hebrew and Arabic words stay as they are. A left-to-right mark follows them, since a number or a bracket after
/// them would otherwise change sides.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut marks = 0;
    let mut needs_ending = false;
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let is_on_letter = is_mark(character) || JOINERS.contains(&character);
        let is_between_words = character == ' ' && characters.peek().copied().is_some_and(is_right_to_left);
        if !is_on_letter && !is_between_words {
            marks = 0;
            if needs_ending && !is_right_to_left(character) && character != LEFT_TO_RIGHT_MARK {
                shown.push(LEFT_TO_RIGHT_MARK);
            }
            needs_ending = is_right_to_left(character);
        }
        marks += usize::from(is_mark(character));
        let is_replaced = is_command(character) || (is_mark(character) && marks > MOST_MARKS);
        shown.push(if is_replaced { char::REPLACEMENT_CHARACTER } else { character });
    }
    shown.extend(needs_ending.then_some(LEFT_TO_RIGHT_MARK));
    shown
}

/// The same JSON value, with an escape for each character that could act on its neighbours.
pub fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        // Inside a string, JSON has no raw line break.
        let is_command = is_command(character) && character != '\n';
        if is_command || is_right_to_left(character) || is_mark(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(shown, "\\u{unit:04x}").ok();
            }
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use unicode_bidi::{BidiInfo, Level};

    use super::*;

    #[test]
    fn commands_are_replaced_and_languages_are_kept() {
        for command in
            "\u{1b}\r\n\u{7f}\u{9b}\u{202e}\u{2067}\u{200f}\u{61c}\u{2028}\u{200b}\u{e0041}".chars()
        {
            assert!(printable(&format!("a{command}b")).contains('\u{fffd}'), "{command:?}");
        }
        for text in ["Zürich", "Vie\u{323}\u{302}t", "東京", "क्\u{200d}ष", "👩\u{200d}💻"] {
            assert_eq!(printable(text), text);
        }
        assert_eq!(printable("תל אביב 2"), "תל אביב\u{200e} 2");
        assert_eq!(printable(&format!("a{}", "\u{301}".repeat(50))).matches('\u{301}').count(), MOST_MARKS);
    }

    /// By Unicode's own algorithm.
    #[test]
    fn no_character_moves_what_stands_beside_it() {
        for character in (' '..='\u{ffff}').chain('\u{10800}'..='\u{10fff}') {
            let line = printable(&format!("8 x {character} 80 (9.0)"));
            assert_eq!(printable(&line), line);
            let info = BidiInfo::new(&line, Some(Level::ltr()));
            let shown = info.reorder_line(&info.paragraphs[0], 0..line.len());
            assert!(shown.starts_with("8 x ") && shown.ends_with(" 80 (9.0)"), "{character:?}: {shown:?}");
        }
    }

    #[test]
    fn json_keeps_its_value() {
        let value = serde_json::json!({"name": ["a\u{202e}\u{9b}\n\\", "אב\u{e0041}"]});
        let shown = printable_json(&format!("{value:#}"));
        assert!(shown.is_ascii(), "{shown}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&shown).unwrap(), value);
    }
}
