import { NotebookPanel } from '@jupyterlab/notebook';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { Answers, Event, Request, ROUTES, Status, TARGET } from './protocol';

type Session = NotebookPanel['sessionContext'];

const ENDINGS: Kernel.Status[] = ['restarting', 'autorestarting', 'terminating', 'dead'];

/**
 * A notebook's line to the service in its kernel, through restarts and changes of kernel.
 *
 * Events are read straight off IOPub: only one connection to a kernel may hold comm objects,
 * and several notebooks may share that kernel.
 */
export class Link {
  /** Null until `%load_ext kernellab` has run. */
  status: Status | null = null;
  readonly statusChanged = new Signal<this, void>(this);
  /** A service has come or gone, or messages may have been lost. */
  readonly renewed = new Signal<this, void>(this);
  /** A cell has run, which may have changed a header or the device. */
  readonly executed = new Signal<this, void>(this);
  readonly answered = new Signal<this, Answers>(this);
  private commId = '';
  private hasSought = false;

  constructor(private readonly session: Session) {
    session.iopubMessage.connect(this.receive, this);
    session.kernelChanged.connect(this.drop, this);
    session.connectionStatusChanged.connect((_, connection) => {
      if (connection === 'connected') {
        this.drop();
      }
    }, this);
    session.statusChanged.connect((_, status) => {
      if (ENDINGS.includes(status)) {
        this.drop();
      }
    }, this);
  }

  dispose(): void {
    Signal.clearData(this);
  }

  /** Look for a service that was loaded before this page was. A later one announces itself. */
  seek(): void {
    const kernel = this.kernel;
    if (this.hasSought || kernel?.connectionStatus !== 'connected') {
      return;
    }
    this.hasSought = true;
    const request = message(kernel, 'control', 'comm_info_request', { target_name: TARGET });
    kernel.sendControlMessage(request, true).done.then(
      reply => {
        const { comms = {} } = reply.content as { comms?: object };
        const commId = Object.keys(comms).find(id => ROUTES[id]);
        if (commId) {
          this.commId = commId;
          this.send({ type: 'hello' });
        }
      },
      () => undefined // the kernel ended first
    );
  }

  send(request: Request): void {
    const kernel = this.kernel;
    if (!kernel) {
      return;
    }
    const content = { comm_id: this.commId, data: request };
    const future =
      ROUTES[this.commId] === 'control'
        ? kernel.sendControlMessage(message(kernel, 'control', TARGET, content))
        : kernel.sendShellMessage(message(kernel, 'shell', 'comm_msg', content));
    // No reply and no "idle" will ever settle it.
    future.done.catch(() => undefined);
    future.dispose();
  }

  private get kernel(): Kernel.IKernelConnection | null {
    const kernel = this.session.session?.kernel;
    return kernel && kernel.status !== 'dead' ? kernel : null;
  }

  private receive(_: Session, received: KernelMessage.IMessage): void {
    if (KernelMessage.isStatusMsg(received)) {
      const isAboutCell = received.parent_header.msg_type === 'execute_request';
      if (isAboutCell && received.content.execution_state === 'idle') {
        this.executed.emit();
      }
    } else if (KernelMessage.isCommMsgMsg(received) && ROUTES[received.content.comm_id]) {
      this.commId = received.content.comm_id;
      this.handle(received.content.data as unknown as Event);
    }
  }

  private handle(event: Event): void {
    if (event.type === 'answers') {
      this.answered.emit(event);
    } else if (event.type === 'status') {
      const isNew = event.service !== this.status?.service;
      this.status = event;
      this.statusChanged.emit();
      if (isNew) {
        this.renewed.emit();
      }
    } else {
      this.drop();
    }
  }

  private drop(): void {
    this.status = null;
    this.hasSought = false;
    this.statusChanged.emit();
    this.renewed.emit();
  }
}

/** JupyterLab's types know neither our message type, nor a comm request on the control channel. */
function message(kernel: Kernel.IKernelConnection, channel: string, msgType: string, content: object) {
  const options = { session: kernel.clientId, channel, msgType, content };
  return KernelMessage.createMessage<never>(options as never);
}
