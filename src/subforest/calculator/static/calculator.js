// Sends the whole form as one input, at once: Shiny's own inputs wait a quarter of a second after a key.
const form = document.getElementById("patient");
const question = document.getElementById("question");
const answer = document.getElementById("answer");
const fields = [...form.querySelectorAll("input, select")];

// One question is under way at a time, so that fast typing builds no queue.
let waiting = false;
let changed = false;

function ask() {
  changed = waiting;
  if (waiting || !Shiny.shinyapp?.isConnected()) return;
  waiting = true;
  const patient = {
    texts: fields.map((field) => field.value),
    horizon: Number(question.elements.horizon.value),
    cause: Number(question.elements.cause.value),
  };
  Shiny.setInputValue("patient", patient, { priority: "event" });
}

function fill(text) {
  for (const field of fields) field.value = text(field);
  ask();
}

// Repeat each flag under its field, and the answer to a screen reader.
function annotate() {
  fields.forEach((field, position) => {
    const flag = answer.querySelector(`[data-field="${position}"]`)?.dataset ?? { state: "", remark: "" };
    field.closest(".field").dataset.state = flag.state;
    field.ariaInvalid = flag.state === "unreadable";
    document.getElementById(`remark-${position}`).textContent = flag.remark;
  });
  document.getElementById("spoken").textContent = document.getElementById("summary")?.textContent ?? "";
}

for (const each of [form, question]) {
  each.addEventListener("input", ask);
  each.addEventListener("submit", (event) => event.preventDefault());
}
document.getElementById("clear").addEventListener("click", () => fill(() => ""));
document.getElementById("typical")?.addEventListener("click", () => fill((field) => field.dataset.typical));
new MutationObserver(annotate).observe(answer, { childList: true });

$(document).on("shiny:sessioninitialized", ask);
$(document).on("shiny:message", (event) => {
  if (event.message.values?.answer === undefined) return;
  waiting = false;
  if (changed) ask();
});
// The last answer must not stay on show beside other values.
$(document).on("shiny:disconnected", () => {
  answer.replaceChildren();
  document.getElementById("lost").hidden = false;
});
