// Dialogs, and forms that call the REST API. Text from the service is only ever set as text.

import { refresh } from "./live.js";

const VERDICTS = { yes: "continue", probably: "measure", "probably not": "change", no: "change" };
const NO_ANSWER = "No answer from the service. Try again: nothing will count twice.";
let toastTimer;

function open(dialog, { title = "", edges_um = [], ...values }) {
  const form = dialog.querySelector("form");
  form.reset();
  form.querySelector(".error").textContent = "";
  form.querySelector("[data-text]").textContent = title;
  form.querySelectorAll(".edges input:not(:first-of-type)").forEach((input) => input.remove());
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  if (form.elements.unit) form.elements.unit.value = localStorage.getItem("unit") ?? "mm";
  edges_um.forEach((um, edge) => {
    const input = edge ? addEdge(form) : form.querySelector(".edges input");
    input.value = form.elements.unit.value === "mm" ? Number((um / 1000).toFixed(6)) : um;
  });
  dialog.showModal();
}

function addEdge(form) {
  const inputs = form.querySelectorAll(".edges input");
  const input = Object.assign(inputs[0].cloneNode(), { value: "", required: false });
  input.ariaLabel = `Edge ${inputs.length + 1}`;
  inputs[inputs.length - 1].after(input);
  return input;
}

// `a.b` names a key of the object `a`, and `a[]` an item of a list. An empty field is left out, unless it clears.
function valuesOf(form) {
  const values = JSON.parse(form.dataset.body ?? "{}");
  for (const [name, text] of new FormData(form)) {
    const [, group, key] = name.match(/^(parameters|features)\.(.*)$/s) ?? [];
    const value = text.trim();
    if (!value) {
      if (form.elements[name].dataset?.clears !== undefined) values[name] = null;
    } else if (group) (values[group] ??= {})[key] = value;
    else if (name.endsWith("[]")) (values[name.slice(0, -2)] ??= []).push(value);
    else values[name] = value;
  }
  return values;
}

function filled(address, values) {
  return address.replace(/\{(\w+)\}/g, (_, name) => {
    const value = values[name];
    delete values[name];
    return encodeURIComponent(value);
  });
}

function send(form) {
  const [method, pattern] = form.dataset.call.split(" ");
  const values = valuesOf(form);
  const address = filled(pattern, values);
  const file = form.querySelector("[type=file]")?.files[0];
  if (file) return fetch(`${address}?${new URLSearchParams({ ...values, filename: file.name })}`, { method, body: file });
  if (method === "GET" || method === "DELETE") return fetch(address, { method });
  return fetch(address, { method, body: JSON.stringify(values), headers: { "Content-Type": "application/json" } });
}

function toast(text, isBad = false) {
  const element = document.getElementById("toast");
  element.textContent = text;
  element.className = isBad ? "shown bad" : "shown";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.className = ""), isBad ? 10000 : 3500);
}

function showAnswer(id, { finishes, message }, look) {
  const verdict = finishes === undefined ? "" : `${capital(finishes ?? "cannot say")}. `;
  const element = document.getElementById(id);
  element.className = `answer ${look ?? VERDICTS[finishes] ?? "idle"}`;
  element.replaceChildren(Object.assign(document.createElement("b"), { textContent: verdict }), message);
}

function capital(text) {
  return text[0].toUpperCase() + text.slice(1);
}

async function submit(form) {
  const { answer, then, done } = form.dataset;
  const response = await send(form).catch(() => null);
  const result = response?.status === 204 ? {} : await response?.json().catch(() => null);
  if (!response?.ok || !result) {
    const message = capital(result?.message ?? NO_ANSWER);
    if (answer) showAnswer(answer, { message }, "change");
    else if (form.querySelector(".error")) form.querySelector(".error").textContent = message;
    else toast(message, true);
  } else if (answer) showAnswer(answer, result);
  else if (then) location.assign(filled(then, result));
  else {
    if (form.elements.unit) localStorage.setItem("unit", form.elements.unit.value);
    form.closest("dialog")?.close();
    await refresh();
    if (result.outcome === "duplicate") toast(`Already known, as cut ${result.cut} of ${result.tool}`);
    else if (result.stage && form.closest("#train") && result.tools !== null) toast(`Nothing has changed since model ${result.number}`);
    else toast(result.action ? `${done}. ${result.name}: ${result.action}.` : done);
  }
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.call) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  await submit(form).finally(() => (form.ariaBusy = null));
});

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.open) open(document.getElementById(button.dataset.open), JSON.parse(button.dataset.values));
  else if (button?.matches("[data-close]")) button.closest("dialog").close();
  else if (button?.matches("[data-add-edge]")) addEdge(button.form).focus();
});
