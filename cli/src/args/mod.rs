//! The arguments that several commands share, each declared once.

mod built_files;
mod check_subject;
mod images;
mod keyword;
mod node_filter;
mod node_selection;
mod source;
mod toolkit;
mod what_if;

pub(crate) use self::built_files::BuiltFileArgs;
pub(crate) use self::check_subject::CheckSubjectArgs;
pub(crate) use self::keyword::KeywordParser;
pub(crate) use self::node_filter::NodeFilterArgs;
pub(crate) use self::node_selection::NodeSelectionArgs;
pub(crate) use self::source::SourceArgs;
pub(crate) use self::toolkit::ToolkitArg;
pub(crate) use self::what_if::WhatIfArgs;
