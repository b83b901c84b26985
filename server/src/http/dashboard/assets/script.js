// Every page works without this. It adds the copy buttons, the server's address, and answers without a reload.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function announce(text) {
  document.getElementById("status").textContent = text;
}

// The text fields whose text the page does not answer. Other fields apply themselves.
function unappliedFields() {
  const fields = all("form[data-live] input").filter((field) => field.type === "text");
  return fields.filter((field) => field.value.trim() !== field.defaultValue);
}

// No value can be copied while it is not the answer to what the form shows.
function markIfOutOfDate() {
  const main = document.querySelector("main");
  const isUnapplied = unappliedFields().length > 0;
  main.classList.toggle("unapplied", isUnapplied);
  for (const note of all("#unapplied")) note.hidden = !isUnapplied;
  for (const button of all("[data-copy]")) {
    button.disabled = isUnapplied || main.hasAttribute("aria-busy");
    button.textContent = isUnapplied ? "Out of date" : "Copy";
  }
}

function enhance() {
  const server = new URL(document.documentElement.dataset.root, location.href).href.replace(/\/$/, "");
  // It goes between a shell's double quotes.
  const isSafeInShell = !/["$`\\!]/.test(server);
  if (isSafeInShell) {
    for (const place of all("[data-server]")) place.textContent = server;
  }
  for (const button of all("[data-copy]")) button.hidden = false;
  for (const tab of all('[role="tab"]')) {
    const isSelected = tab.getAttribute("aria-selected") === "true";
    tab.tabIndex = isSelected ? 0 : -1;
    if (isSelected) tab.parentElement.scrollLeft = tab.offsetLeft - tab.parentElement.clientWidth / 2;
  }
  markIfOutOfDate();
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  // The clipboard API is missing over plain HTTP, which is how many clusters serve their tools.
  let isCopied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  if (!isCopied) {
    getSelection().selectAllChildren(code);
    isCopied = document.execCommand("copy");
  }
  button.textContent = isCopied ? "Copied" : "Selected";
  announce(button.textContent);
  setTimeout(markIfOutOfDate, 1500);
}

// The elements around `source` that have an id, innermost first, each with its place on the screen.
function landmarksAround(source) {
  const landmarks = [];
  for (let part = source?.closest("[id]"); part; part = part.parentElement.closest("[id]")) {
    landmarks.push({ id: part.id, top: part.getBoundingClientRect().top });
  }
  return landmarks;
}

function restoreScroll(landmarks) {
  const landmark = landmarks.find(({ id }) => document.getElementById(id));
  if (!landmark) return;
  const { top } = document.getElementById(landmark.id).getBoundingClientRect();
  scrollBy(0, top - landmark.top);
}

// What was typed while the answer was on its way stays there.
function restoreTyping(fields) {
  for (const { id, value } of fields) {
    const next = document.getElementById(id);
    if (next) next.value = value;
  }
}

function restoreFocus(focused) {
  const next = document.getElementById(focused.id) ?? document.querySelector("main");
  next.focus({ preventScroll: true });
  if (focused.type === "text" && next.type === "text") next.setSelectionRange(focused.selectionStart, focused.selectionEnd);
}

// Replaces all of the content but `kept`, whose place `twin` has in the new page. A list that left the page, even for
// a moment, would forget the keys that were typed into it, and "12.8" would choose another toolkit.
function replaceAround(kept, twin) {
  if (kept.matches("main")) return;
  const [oldParent, newParent] = [kept.parentElement, twin.parentElement];
  const siblings = [...newParent.childNodes];
  const place = siblings.indexOf(twin);
  for (const old of [...oldParent.childNodes]) if (old !== kept) old.remove();
  kept.before(...siblings.slice(0, place));
  kept.after(...siblings.slice(place + 1));
  replaceAround(oldParent, newParent);
}

// The query of the answer that is shown, or on its way.
let wanted = location.search;
let loading;

// Replaces the content with that of `url`, keeping the focus, what is unfolded, and the place on the screen of
// `source`, the control that asked for it. Back and Forward have none.
async function show(url, source) {
  loading?.abort();
  loading = new AbortController();
  const { signal } = loading;
  wanted = url.search;
  const asked = new Map(all("input").map((field) => [field, field.value]));
  const main = document.querySelector("main");
  main.setAttribute("aria-busy", "true");
  markIfOutOfDate();
  let page;
  try {
    const response = await fetch(url, { signal, headers: { Accept: "text/html" } });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    if (signal.aborted) return;
  }
  // A sign-in form, a fault or no answer at all: the browser shows it, and no old answer stays.
  if (!page?.querySelector("form[data-live]")) return source ? location.assign(url) : location.reload();

  if (source && url.search !== location.search) history.pushState(null, "", url);
  const focused = document.activeElement;
  const unfolded = all("details[open]").map((details) => details.id);
  const landmarks = landmarksAround(source);
  const typed = [...asked.keys()].filter((field) => field.type === "text" && field.value !== asked.get(field));
  const twin = focused === source && source.matches("select") && page.getElementById(source.id);
  if (twin) replaceAround(source, twin);
  else main.replaceWith(page.querySelector("main"));
  main.removeAttribute("aria-busy");
  document.querySelector(".site").replaceWith(page.querySelector(".site"));
  for (const id of unfolded) document.getElementById(id)?.setAttribute("open", "");
  restoreTyping(typed);
  enhance();
  restoreScroll(landmarks);
  restoreFocus(focused);
  document.title = page.title;
  announce(page.title);
}

function submit(form, source) {
  const url = new URL(form.getAttribute("action"), location.href);
  url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));
  show(url, source);
}

addEventListener("click", (event) => {
  const button = event.target.closest("[data-copy]");
  if (button) return copy(button);
  const link = event.target.closest("a[data-live], a[data-sets]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const url = new URL(link.href);
  const name = link.dataset.sets;
  if (!name) return show(url, link);
  // The link's other parameters are those of the answer that is shown, and the form may have moved on.
  const field = document.forms.controls.elements[name];
  if (field.type === "checkbox") field.checked = true;
  else field.value = url.searchParams.get(name);
  submit(field.form, link);
});

addEventListener("submit", (event) => {
  if (!event.target.matches("[data-live]")) return;
  event.preventDefault();
  submit(event.target, event.target);
});

addEventListener("input", markIfOutOfDate);

addEventListener("change", ({ target }) => {
  if (target.matches('select, [type="radio"], [type="checkbox"]')) submit(target.form, target);
});

addEventListener("keydown", (event) => {
  if (!event.target.matches?.('[role="tab"]') || event.altKey || event.metaKey) return;
  const tabs = [...event.target.parentElement.children];
  const place = tabs.indexOf(event.target);
  const next = { ArrowLeft: place - 1, ArrowRight: (place + 1) % tabs.length, Home: 0, End: -1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  tabs.at(next).focus();
  tabs.at(next).click();
});

addEventListener("popstate", () => {
  if (location.search !== wanted) show(new URL(location.href));
});

// A page that the browser kept may have been left between a choice and its answer.
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

enhance();
