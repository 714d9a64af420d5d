// Text is only ever assigned to `textContent` or `value`, so it cannot become markup.
const ALTERNATIVE_COUNT = 3;
const getElement = (id) => document.getElementById(id);

let settings;
let tableFile;
let latestRequest = 0;

function showStatus(message, isError = false, element = getElement("status")) {
  element.textContent = message;
  element.classList.toggle("error", isError);
}

function encodeFields(fields) {
  if (!fields.file) {
    return { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) };
  }
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return { method: "POST", body };
}

async function callApi(path, fields) {
  const options = fields ? encodeFields({ ...fields, api_key: getElement("key").value }) : {};
  const response = await fetch(path, options).catch(() => {
    throw new Error("The translation server cannot be reached.");
  });
  const result = await response.json().catch(() => ({}));
  if (response.ok) return result;
  if (response.status === 403) getElement("key").focus();
  throw new Error(result.error ?? `The server answered with the error ${response.status}.`);
}

function getDirection() {
  const { source, target } = getElement("direction").selectedOptions[0].dataset;
  return { source, target };
}

// Resolves to nothing if the request failed, or if a later one has replaced it.
async function requestTranslation(path, fields, message) {
  const request = ++latestRequest;
  showStatus(message);
  try {
    const result = await callApi(path, fields);
    return request === latestRequest ? result : undefined;
  } catch (error) {
    if (request === latestRequest) showStatus(error.message, true);
  }
}

async function translateText() {
  const q = getElement("source").value;
  const direction = getDirection();
  if (!q.trim()) return showStatus("Type some text first.", true);
  const fields = { ...direction, q, alternatives: ALTERNATIVE_COUNT, details: true };
  const result = await requestTranslation("translate", fields, "Translating…");
  if (!result) return;
  const sentences = result.pieces.filter((piece) => piece.translations);
  getElement("sentences").replaceChildren();
  getElement("result").lang = direction.target;
  getElement("result").replaceChildren(
    ...result.pieces.map((piece) => (piece.translations ? addSentence(piece, direction) : piece)),
  );
  getElement("review").hidden = !sentences.length;
  getElement("copy").disabled = false;
  const unsureCount = sentences.filter((sentence) => sentence.unsure).length;
  const summary = unsureCount ? `The translator is unsure of ${unsureCount} of ${sentences.length} (highlighted).` : "";
  showStatus(["Translated.", summary, ...(result.warnings ?? []).map((warning) => `Note: ${warning}.`)].join(" "));
}

// Adds the sentence to the review list, and returns its node in the translation, which follows every edit.
function addSentence(sentence, direction) {
  const item = getElement("sentence-template").content.firstElementChild.cloneNode(true);
  const [editor, saved, alternatives] = ["textarea", ".saved", ".alternatives"].map((name) => item.querySelector(name));
  const node = document.createElement(sentence.unsure ? "mark" : "span");
  const setText = (text) => {
    node.textContent = text;
    if (editor.value !== text) editor.value = text;
    for (const button of alternatives.querySelectorAll("button")) button.hidden = button.textContent === text;
    showStatus("", false, saved);
  };
  Object.assign(item.querySelector(".source"), { textContent: sentence.source, lang: direction.source });
  item.querySelector(".badge").hidden = !sentence.unsure;
  Object.assign(editor, { lang: direction.target, ariaLabel: `Translation of: ${sentence.source}` });
  editor.addEventListener("input", () => setText(editor.value));
  alternatives.hidden = sentence.translations.length < 2;
  for (const text of sentence.translations) {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: text, dir: "auto" });
    button.addEventListener("click", () => {
      setText(text);
      editor.focus();
    });
    alternatives.append(button);
  }
  item.querySelector(".save").addEventListener("click", async () => {
    try {
      await callApi("suggest", { ...direction, q: sentence.source, s: editor.value });
      showStatus("Saved. Thank you.", false, saved);
    } catch (error) {
      showStatus(error.message, true, saved);
    }
  });
  setText(sentence.translations[0]);
  getElement("sentences").append(item);
  return node;
}

function chooseFile(file) {
  if (!file) return;
  const isTable = /\.(csv|tsv|xlsx)$/i.test(file.name);
  tableFile = file;
  getElement("download").hidden = true;
  getElement("table-form").hidden = !isTable;
  if (!isTable) return translateFile(file, {});
  showStatus(`Choose the column of ${file.name} to translate.`);
  getElement("sheet").parentElement.hidden = !/\.xlsx$/i.test(file.name);
  getElement("sheet").value = "";
  getElement("column").focus();
}

async function translateFile(file, options) {
  if (file.size > settings.fileLimit) {
    return showStatus(`${file.name} is larger than ${settings.fileLimit / 2 ** 20} MB.`, true);
  }
  const fields = { ...getDirection(), ...options, file };
  const result = await requestTranslation("translate_file", fields, `Translating ${file.name}…`);
  if (!result) return;
  const link = getElement("download");
  // Relative, so that it also works behind a proxy.
  link.href = `download_file/${result.translatedFileUrl.split("/").pop()}`;
  Object.assign(link, { textContent: `Download the translation of ${file.name}`, hidden: false });
  showStatus([`${file.name} is translated.`, ...result.warnings.map((warning) => `Check ${warning}.`)].join(" "));
  link.focus();
}

async function copyTranslation() {
  getSelection().selectAllChildren(getElement("result"));
  try {
    await navigator.clipboard.writeText(getElement("result").textContent);
    showStatus("Copied.");
  } catch {
    showStatus("The translation is selected: copy it with your browser."); // plain HTTP has no clipboard access
  }
}

function addListeners() {
  const handleEvent = (element, type, handler) =>
    element.addEventListener(type, (event) => {
      event.preventDefault();
      handler(event);
    });
  handleEvent(getElement("form"), "submit", translateText);
  handleEvent(getElement("table-form"), "submit", () =>
    translateFile(tableFile, { column: getElement("column").value, sheet: getElement("sheet").value }),
  );
  handleEvent(getElement("choose-file"), "click", () => getElement("file").click());
  handleEvent(getElement("copy"), "click", copyTranslation);
  handleEvent(getElement("file"), "change", ({ target }) => {
    chooseFile(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  });
  getElement("source").addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translateText();
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") chooseFile(event.dataTransfer.files[0]);
    });
  }
}

try {
  let languages;
  [settings, languages] = await Promise.all([callApi("frontend/settings"), callApi("languages")]);
  const names = Object.fromEntries(languages.map(({ code, name }) => [code, name]));
  for (const { code: source, targets } of languages) {
    for (const target of targets) {
      const option = new Option(`${names[source]} → ${names[target]}`);
      Object.assign(option.dataset, { source, target });
      getElement("direction").add(option);
    }
  }
  getElement("key-field").hidden = !settings.keyRequired;
  getElement("file").accept = settings.supportedFilesFormat.join(",");
  addListeners();
} catch (error) {
  showStatus(error.message, true);
}
