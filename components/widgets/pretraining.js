// A pre-training run. The slider selects a snapshot; at its maximum it tracks the latest one.

class View {
  constructor(root) {
    this.minWidthToMagnify = 1000; // below this, the curves wrap to two rows and push the heads off screen
    this.slider = Object.assign(createElement("input"), {
      type: "range",
      min: 0,
      oninput: () => this.showSnapshot(+this.slider.value),
    });
    this.label = createElement("b");
    this.readout = createReadout();
    this.isFollowingLatest = true;
    root.append(createElement("div", "bar", this.label, this.slider, this.readout));
    const curves = new TrainingCurves(root, this);
    const snapshot = root.appendChild(createElement("div", "snapshot"));
    this.figures = [curves, new SnapshotHeads(snapshot, this), new EmbeddingScatter(snapshot, this)];
  }

  update(data) {
    if (data.title !== this.data?.title) this.isFollowingLatest = true;
    this.data = data;
    Object.assign(this.slider, { max: data.runs[0].step.length - 1, ariaLabel: translate("snapshot") });
    this.setSnapshotIndex(this.isFollowingLatest ? Infinity : this.snapshotIndex);
    for (const figure of this.figures) figure.setData(data);
    this.updateReadout();
  }

  setSnapshotIndex(index) {
    const lastIndex = +this.slider.max;
    this.snapshotIndex = clamp(index, 0, lastIndex);
    this.slider.value = String(this.snapshotIndex);
    this.isFollowingLatest = this.snapshotIndex === lastIndex;
    this.label.textContent = translate("step", { step: this.data.runs[0].step[this.snapshotIndex] });
  }

  showSnapshot(index) {
    this.setSnapshotIndex(index);
    for (const figure of this.figures) figure.render();
  }

  updateReadout(...content) {
    const sentence = createElement("bdi", "", this.data.tokens.slice(1, -1).join(" "));
    const defaultContent = [sentence, createHint(`  ${translate("hint_pretraining")}`)];
    this.readout.replaceChildren(...(content.length ? content : defaultContent));
  }
}
