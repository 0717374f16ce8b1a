//! Searches a tree on several threads, and gives the matches in the order of one.

use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Bytes;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use serde::Serialize;
use serde_json::value::RawValue;
use stockade_policy::Access;
use stockade_sandbox::lock;

use crate::Answer;
use crate::answer::json;
use crate::context::Context;
use crate::disk::{Last, Place, Walk};
use crate::error::{Error, Result, Step};
use crate::parameters::{Wildcard, given, parameters};
use crate::registry::Perform;
use crate::text;

const MAX_THREADS: usize = 12;
/// A file with a longer line is skipped.
const MAX_LINE: usize = 64 << 20;
/// How much of a line is given. One minified file must not fill the answer.
const MAX_SHOWN: usize = 4096;
/// A smaller file takes one read. The searcher looks this far into a slice to tell whether it is binary.
const SMALL: usize = 64 << 10;

parameters! {
    pub struct FindText {
        /// A regular expression. Case is ignored.
        pattern: String,
        /// The folder to search with all beneath it except `.git`, or one file. By default the current folder.
        path: Option<String>,
        /// Only files whose names match, such as `*.rs`.
        include: Option<String>,
    }
}

impl Perform for FindText {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(true)
            .multi_line(true)
            .crlf(true)
            .build(&self.pattern);
        let matcher = matcher.map_err(|cause| Error::Invalid(format!("pattern: {cause}")))?;
        let include = Wildcard::of_files("include", &self.include)?;
        let top = context.locate(given(&self.path).unwrap_or("."), Last::Follow, Access::Read)?;
        let search = Search { context, found: AtomicUsize::new(0), was_cut: AtomicBool::new(false) };
        let mut batches = Vec::new();
        if top.metadata()?.is_dir() {
            let queue = Mutex::new(Queue { walk: Walk::new(context, &top)?, include, given: 0 });
            let work = || search.work(&queue, &matcher.clone());
            let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            thread::scope(|scope| {
                let helpers: Vec<_> =
                    (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)).collect();
                batches = work();
                for helper in helpers {
                    batches.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
                }
            });
            context.go_on()?;
        } else if include.matches(&top.name) {
            let mut batch = Batch::default();
            // In a file that was asked for by name, no match must mean that there is none.
            text::sample(text::decoded(top.open()?)).step("search", &top)?;
            search.file(&top, &matcher, &mut Reader::new(), &mut batch)?;
            batches.push(batch);
        }
        batches.sort_by_key(|batch| batch.number);
        let answer = context.rows().of(batches.iter().flat_map(|batch| &batch.rows));
        Ok(Answer { truncated: answer.truncated || search.was_cut.into_inner(), ..answer })
    }
}

/// Hands out the files in order, a few at a time.
struct Queue<'a> {
    walk: Walk<'a>,
    include: Wildcard,
    given: usize,
}

impl Queue<'_> {
    /// A batch ends with its folder, so that few handles are held.
    fn next(&mut self, context: &Context) -> Option<(usize, Vec<Place>)> {
        let mut files = Vec::new();
        while files.len() < 32
            && context.go_on().is_ok()
            && let Some((place, kind)) = self.walk.next()
        {
            if kind.is_dir() {
                self.walk.browse(&place);
                if !files.is_empty() {
                    break;
                }
            } else if kind.is_file() && self.include.matches(&place.name) {
                files.push(place);
            }
        }
        self.given += 1;
        (!files.is_empty()).then_some((self.given, files))
    }
}

#[derive(Serialize)]
struct Match<'a> {
    path: &'a str,
    line: u64,
    text: &'a str,
}

#[derive(Default)]
struct Batch {
    number: usize,
    rows: Vec<Box<RawValue>>,
    size: usize,
}

struct Search<'a> {
    context: &'a Context<'a>,
    /// The bytes of the finished batches. Those that were handed out are always finished, so where the
    /// answer is cut does not depend on which thread was quicker.
    found: AtomicUsize,
    was_cut: AtomicBool,
}

impl Search<'_> {
    fn work(&self, queue: &Mutex<Queue>, matcher: &RegexMatcher) -> Vec<Batch> {
        let (mut reader, mut batches) = (Reader::new(), Vec::new());
        let next = || lock(queue).next(self.context);
        while self.found.load(Relaxed) <= self.context.room()
            && let Some((number, files)) = next()
        {
            let mut batch = Batch { number, ..Batch::default() };
            for place in files {
                if batch.size <= self.context.room()
                    && self.file(&place, matcher, &mut reader, &mut batch).is_err()
                {
                    self.context.skip(&place);
                }
            }
            self.found.fetch_add(batch.size, Relaxed);
            batches.extend((batch.size > 0).then_some(batch));
        }
        batches
    }

    fn file(
        &self,
        place: &Place,
        matcher: &RegexMatcher,
        Reader { searcher, buffer }: &mut Reader,
        batch: &mut Batch,
    ) -> Result<()> {
        let mut shown = None;
        let sink = Bytes(|number, line| {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if line.len() > MAX_SHOWN {
                self.was_cut.store(true, Relaxed);
            }
            let text = String::from_utf8_lossy(&line[..line.len().min(MAX_SHOWN)]);
            let path = shown.get_or_insert_with(|| self.context.shown(place));
            let row = json(Match { path, line: number, text: &text });
            batch.size += row.get().len();
            batch.rows.push(row);
            Ok(batch.size <= self.context.room())
        });
        let (file, size) = place.open_sized()?;
        let mut file = self.context.watch(file);
        let length = if size < SMALL as u64 { file.read(buffer).step("search", place)? } else { 0 };
        // A read that stops at the file's size has met its end. Files that the kernel makes up state any size.
        match &buffer[..length] {
            whole if length as u64 == size => searcher.search_slice(matcher, whole, sink),
            start => searcher.search_reader(matcher, start.chain(file), sink),
        }
        .step("search", place)
    }
}

/// What one thread uses for file after file.
struct Reader {
    searcher: Searcher,
    buffer: Vec<u8>,
}

impl Reader {
    fn new() -> Reader {
        let mut builder = SearcherBuilder::new();
        builder.line_terminator(grep_matcher::LineTerminator::crlf()).heap_limit(Some(MAX_LINE));
        Reader {
            searcher: builder.binary_detection(BinaryDetection::quit(0)).build(),
            buffer: vec![0; SMALL],
        }
    }
}
