// A case that was typed but not saved is not left without a question.
for (const form of document.querySelectorAll("form.guarded")) {
  let unsaved = false;
  form.addEventListener("input", () => (unsaved = true));
  document.addEventListener("submit", ({ target }) => (unsaved &&= target !== form && target.id !== "remove"));
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
}

// Another sheet has other columns.
document.querySelector("[name=sheet]")?.addEventListener("change", ({ target }) => {
  for (const select of target.form.querySelectorAll("[name^='map.']")) select.value = "";
});
