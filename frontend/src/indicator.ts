import { Widget } from '@lumino/widgets';

import { Link } from './link';

/** Names the device and the compile queue of one notebook at a time. */
export class Indicator extends Widget {
  private link: Link | undefined;

  constructor() {
    super();
    this.addClass('kl-indicator');
  }

  follow(link: Link | undefined): void {
    this.link?.statusChanged.disconnect(this.draw, this);
    this.link = link;
    link?.statusChanged.connect(this.draw, this);
    this.draw();
  }

  private draw(): void {
    this.node.textContent = this.link?.status?.text ?? '';
  }
}
