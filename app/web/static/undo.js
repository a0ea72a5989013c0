// Lists what an undo would change, and then does it.
import { api } from "./api.js";
import { checkbox, guarded, openDialog, toast } from "./dialog.js";
import { button, fill, h } from "./dom.js";
import { t, translated } from "./language.js";

export function offerUndo(run, points, hasFollowUp, redo, onDone) {
  const options = (redo ? [] : points).map((step) => h("option", { value: step }, t("Just after step {}", step)));
  const followUp = !redo && hasFollowUp && h("option", { value: "follow-up" }, t("Before the last follow-up"));
  const point = h("select", { onchange: () => list() }, h("option", { value: "" }, t("The start")), followUp, options);
  const overwrite = checkbox(t("Force it: overwrite files that were edited since"));
  const kill = button("plain", t("End these programs, and lose what is only in their memory"), guarded(async () => {
    await api(`${run}/kill`, {});
    await list();
  }));
  const changes = h("ul.changes", { tabindex: 0 });
  const confirm = button("primary", t(redo ? "Redo" : "Undo"));
  const ask = (more) => api(`${run}/undo`, { redo, follow_up: point.value === "follow-up", to_step: Number(point.value) || null, ...more });

  async function list() {
    confirm.disabled = overwrite.element.hidden = kill.hidden = true;
    try {
      const report = await ask({ dry_run: true });
      const rows = report.changes.map(({ action, path, edited_since: edited }) =>
        h("li", {}, h("span.tag", {}, t(action === "delete" ? "set aside" : action)), h("code", {}, path), edited && h("span.tag.warn", {}, t("edited since"))));
      const problems = report.problems.map((text) => h("li.notes", {}, translated(text)));
      const notes = report.notes.map((text) => h("li.hint", {}, translated(text)));
      fill(changes, rows.length ? rows : h("li", {}, t("No file changes.")), problems, notes);
      overwrite.element.hidden = !report.changes.some((change) => change.edited_since);
      kill.hidden = !report.running.length;
      confirm.disabled = !kill.hidden;
    } catch (error) {
      fill(changes, h("li.notes", {}, error.message));
    }
  }

  const onsubmit = guarded(async () => {
    const { problems } = await ask({ overwrite: overwrite.input.checked });
    dialog.close();
    onDone();
    if (problems.length) toast(new Error(translated(problems.join("\n"))));
  });
  const choice = (options.length > 0 || followUp) && h("label.field", {}, t("Go back to"), point);
  const buttons = h(".row.end", {}, button("plain", t("Cancel"), () => dialog.close()), confirm);
  const dialog = openDialog(t(redo ? "Take the undo back" : "Undo this run"), h("form.stack", { onsubmit }, choice, changes, kill, overwrite.element, buttons));
  list();
}
