// Another sheet has other columns.
document.querySelector("[name=sheet]")?.addEventListener("change", ({ target }) => {
  for (const select of target.form.querySelectorAll("[name^='map.']")) select.value = "";
});
