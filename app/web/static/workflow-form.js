// The form that runs a saved workflow. What is filled in outlasts a reload.
import { api } from "./api.js";
import { Attachments } from "./attachments.js";
import { ATTACHED } from "./conversation.js";
import { guarded } from "./dialog.js";
import { button, field, fill, h, icon } from "./dom.js";
import { t, translated, unsent } from "./language.js";
import { modelPicker } from "./models.js";

function fileField(key, label, hint, multiple) {
  const files = new Attachments(key);
  const picker = files.picker({ multiple });
  const element = field(label, picker, hint);
  const face = h("span.button.plain", { "aria-hidden": "true" }, icon("clip"), multiple ? t("Choose files") : t("Choose a file"));
  element.append(h(".chooser", {}, picker, face), files.element);
  return { element, files, ids: async () => (await files.stored()).map(({ id }) => id) };
}

function controlFor({ name, type, default: usual, choices }) {
  if (type === "choice") return h("select", {}, usual === null && h("option"), choices.map((value) => h("option", { value }, value)));
  const isPrivate = type === "text" && /secret|passw|token$|api_?key/i.test(name);
  const kind = { date: "date", number: "number" }[type] ?? (isPrivate ? "password" : "text");
  return h("input", { type: kind, step: type === "number" && "any", autocomplete: "off" });
}

function hintFor({ type, description, default: usual, unit }) {
  const periods = { day: "2026-03-31, yesterday", week: "2026-W14, last-week", quarter: "2026-Q1, last-quarter", year: "2026, last-year" };
  const more = {
    period: t("For example: {}", periods[unit] ?? "2026-03, last-month"),
    date: usual && t("If empty: {}", usual),
    secret: t("The name of a stored secret, not its value."),
  };
  return [description, more[type]].filter(Boolean).join(" · ");
}

function valueField(key, input) {
  const control = controlFor(input);
  control.required = input.default === null && input.type !== "secret";
  control.value = unsent(key) ?? input.default ?? "";
  control.addEventListener("input", () => control.type !== "password" && unsent(key, control.value));
  return { element: field(input.name, control, hintFor(input)), control };
}

// An input with no type can be given as text or as a file.
function inputField(workflow, input) {
  const key = `${workflow.name}/${input.name}`;
  const typed = valueField(`value-${key}`, input);
  const chosen = fileField(key, input.name, input.description, ["folder", "glob"].includes(input.type));
  const element = h(".input");
  let isAFile = unsent(`as-file-${key}`) ?? input.takes_files;

  function draw() {
    const other = button("link", isAFile ? t("Type {} instead", input.name) : t("Give a file for {}", input.name), () => {
      unsent(`as-file-${key}`, (isAFile = !isAFile));
      draw();
      element.querySelector("input").focus();
    });
    fill(element, (isAFile ? chosen : typed).element, workflow.format === 1 && other);
  }

  async function addTo(task) {
    if (isAFile) task.input_files[input.name] = await chosen.ids();
    else task.inputs[input.name] = typed.control.value;
  }

  draw();
  return { element, addTo, files: chosen.files };
}

export function withInputsMarked(text) {
  return text.split(/\$\{(\w+)\}/).map((part, at) => (at % 2 ? h("span.tag.good.mono", {}, part) : part));
}

function wordOnTheModel(workflow, settings) {
  if (!workflow.needs_a_model && workflow.second_look) return h("p.hint", {}, t("Its steps need no model. If one is set up, it is sent the data for a second look."));
  if (!workflow.needs_a_model) return h("p.hint", {}, t("It needs no model, unless a step fails."));
  if (!settings.problem) return h("p.hint", {}, t("It uses a model."), workflow.second_look && ` ${t("That is also sent the data for a second look.")}`);
  const onward = h("a", { href: "#/settings" }, t("Open Settings"));
  return h(".outcome", {}, h("p", {}, t("It uses a model."), " ", translated(settings.problem), " ", onward));
}

export async function workflowForm(name) {
  const [workflow, settings] = await Promise.all([api(`workflows/${encodeURIComponent(name)}`), api("settings")]);
  const heading = h("h1", {}, icon("flow"), workflow.name);
  if (workflow.error) return h(".card.stack", {}, heading, h("p", {}, t("This workflow cannot be run.")), h("p.notes", {}, translated(workflow.error)));

  const fields = workflow.inputs.map((input) => inputField(workflow, input));
  const others = fileField(workflow.name, t("Other files"), t("It starts in an empty workspace. Add any other file that it reads."), true);
  let model = "";
  const onsubmit = guarded(async () => {
    const task = { workflow: workflow.name, model, inputs: {}, input_files: {}, files: await others.ids() };
    await Promise.all(fields.map(({ addTo }) => addTo(task)));
    const { run_id: id } = await api("runs", task);
    for (const { files } of [...fields, others]) files.keep([]);
    location.hash = `#/runs/${id}`;
  });
  const picker = (workflow.needs_a_model || (workflow.second_look && !settings.problem)) && modelPicker(model, (chosen) => (model = chosen));
  return h(
    "form.card.stack",
    { onsubmit },
    heading,
    h("p.hint", {}, withInputsMarked((workflow.description || workflow.title).split(ATTACHED)[0])),
    h(".field", {}, t("Steps"), h("ol", {}, workflow.steps.map((text) => h("li", {}, withInputsMarked(text))))),
    wordOnTheModel(workflow, settings),
    [...fields, others].map((each) => each.element),
    h(".row.end", {}, picker, button("primary", t("Run workflow"), null, "play")),
  );
}
