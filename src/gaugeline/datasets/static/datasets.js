// Another sheet or header row has other columns.
for (const choice of document.querySelectorAll("[name=sheet], [name=header_row]")) {
  choice.addEventListener("change", ({ target }) => {
    const stale = target.name === "sheet" ? "[name^='map.'], [name=header_row]" : "[name^='map.']";
    for (const select of target.form.querySelectorAll(stale)) select.value = "";
  });
}
