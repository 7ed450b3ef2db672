"use strict";(self.rspackChunkkernellab=self.rspackChunkkernellab||[]).push([[700],{646(e,r,t){var n=t(601),o=t.n(n),a=t(314),i=(t.n(a))()(o());i.push([e.id,`body {
  --kl-builtin: #0b6fb0;
  --kl-qualifier: #b0480b;
  --kl-good: #00805d;
  --kl-warning: #a86500;
  --kl-error: #d32f2f;
}

body[data-jp-theme-light='false'] {
  --kl-builtin: #6cc0f5;
  --kl-qualifier: #ffab70;
  --kl-good: #4cd0a4;
  --kl-warning: #f0b840;
  --kl-error: #ff7b72;
}

/* Highlighting */

.kl-embedded {
  color: var(--jp-content-font-color1);
}

.cm-editor :is(.kl-qualifier, .kl-qualifier *) {
  color: var(--kl-qualifier);
  font-weight: bold;
}

.cm-editor :is(.kl-builtin, .kl-builtin *) {
  color: var(--kl-builtin);
}

.cm-editor :is(.kl-magic, .kl-magic *) {
  color: var(--jp-mirror-editor-meta-color);
}

/* Underlines and their messages */

.jp-CodeCell .cm-editor .cm-lintRange {
  padding-bottom: 0;
  background-image: none;
  text-decoration: underline wavy var(--kl-underline, var(--kl-builtin)) 1px;
  text-decoration-skip-ink: none;
  text-underline-offset: 2px;
}

.cm-lintRange-error {
  --kl-underline: var(--kl-error);
}

.cm-lintRange-warning {
  --kl-underline: var(--kl-warning);
}

.cm-tooltip-lint .cm-diagnostic {
  max-width: 80ch;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) / 1.4 var(--jp-ui-font-family);
}

/* The line under a cell */

.cm-editor .cm-panels-bottom:has(.kl-summary) {
  z-index: 1;
  border-top: var(--jp-border-width) solid var(--jp-border-color2);
  background: var(--jp-cell-editor-background);
}

.kl-summary {
  display: flex;
  gap: 1em;
  justify-content: space-between;
  padding: 2px 8px;
  color: var(--jp-ui-font-color1);
  font: 12px / 18px var(--jp-ui-font-family);
}

.kl-summary-lines {
  min-width: 0;
}

.kl-summary[data-stale='true'] .kl-summary-lines {
  opacity: 0.5;
  transition: opacity 0.2s 0.2s;
}

.kl-summary-line {
  overflow-wrap: anywhere;
  white-space: pre-wrap;
}

.kl-tone-name {
  font-family: var(--jp-code-font-family);
  font-weight: 600;
}

.kl-tone-quiet {
  color: var(--jp-ui-font-color2);
}

.kl-tone-good {
  color: var(--kl-good);
}

.kl-tone-warning {
  color: var(--kl-warning);
}

.kl-tone-error {
  color: var(--kl-error);
}

/* The device and the queue */

.kl-indicator {
  align-items: center;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) / var(--jp-statusbar-height, 24px) var(--jp-ui-font-family);
  white-space: nowrap;
}

.kl-indicator:not(:empty) {
  padding: 0 6px;
}
`,""]),t.d(r,{},{A:i})},314(e){e.exports=function(e){var r=[];return r.toString=function(){return this.map(function(r){var t="",n=void 0!==r[5];return r[4]&&(t+="@supports (".concat(r[4],") {")),r[2]&&(t+="@media ".concat(r[2]," {")),n&&(t+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),t+=e(r),n&&(t+="}"),r[2]&&(t+="}"),r[4]&&(t+="}"),t}).join("")},r.i=function(e,t,n,o,a){"string"==typeof e&&(e=[[null,e,void 0]]);var i={};if(n)for(var l=0;l<this.length;l++){var c=this[l][0];null!=c&&(i[c]=!0)}for(var s=0;s<e.length;s++){var u=[].concat(e[s]);n&&i[u[0]]||(void 0!==a&&(void 0===u[5]||(u[1]="@layer".concat(u[5].length>0?" ".concat(u[5]):""," {").concat(u[1],"}")),u[5]=a),t&&(u[2]&&(u[1]="@media ".concat(u[2]," {").concat(u[1],"}")),u[2]=t),o&&(u[4]?(u[1]="@supports (".concat(u[4],") {").concat(u[1],"}"),u[4]=o):u[4]="".concat(o)),r.push(u))}},r}},601(e){e.exports=function(e){return e[1]}},72(e){var r=[];function t(e){for(var t=-1,n=0;n<r.length;n++)if(r[n].identifier===e){t=n;break}return t}function n(e,n){for(var o={},a=[],i=0;i<e.length;i++){var l=e[i],c=n.base?l[0]+n.base:l[0],s=o[c]||0,u="".concat(c," ").concat(s);o[c]=s+1;var d=t(u),p={css:l[1],media:l[2],sourceMap:l[3],supports:l[4],layer:l[5]};if(-1!==d)r[d].references++,r[d].updater(p);else{var f=function(e,r){var t=r.domAPI(r);return t.update(e),function(r){r?(r.css!==e.css||r.media!==e.media||r.sourceMap!==e.sourceMap||r.supports!==e.supports||r.layer!==e.layer)&&t.update(e=r):t.remove()}}(p,n);n.byIndex=i,r.splice(i,0,{identifier:u,updater:f,references:1})}a.push(u)}return a}e.exports=function(e,o){var a=n(e=e||[],o=o||{});return function(e){e=e||[];for(var i=0;i<a.length;i++){var l=t(a[i]);r[l].references--}for(var c=n(e,o),s=0;s<a.length;s++){var u=t(a[s]);0===r[u].references&&(r[u].updater(),r.splice(u,1))}a=c}}},659(e){var r={};e.exports=function(e,t){var n=function(e){if(void 0===r[e]){var t=document.querySelector(e);if(window.HTMLIFrameElement&&t instanceof window.HTMLIFrameElement)try{t=t.contentDocument.head}catch(e){t=null}r[e]=t}return r[e]}(e);if(!n)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");n.appendChild(t)}},540(e){e.exports=function(e){var r=document.createElement("style");return e.setAttributes(r,e.attributes),e.insert(r,e.options),r}},56(e,r,t){e.exports=function(e){var r=t.nc;r&&e.setAttribute("nonce",r)}},825(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=e.insertStyleElement(e);return{update:function(t){var n,o,a;n="",t.supports&&(n+="@supports (".concat(t.supports,") {")),t.media&&(n+="@media ".concat(t.media," {")),(o=void 0!==t.layer)&&(n+="@layer".concat(t.layer.length>0?" ".concat(t.layer):""," {")),n+=t.css,o&&(n+="}"),t.media&&(n+="}"),t.supports&&(n+="}"),(a=t.sourceMap)&&"u">typeof btoa&&(n+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),e.styleTagTransform(n,r,e.options)},remove:function(){var e;null===(e=r).parentNode||e.parentNode.removeChild(e)}}}},113(e){e.exports=function(e,r){if(r.styleSheet)r.styleSheet.cssText=e;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(e))}}},959(e,r,t){var n=t(72),o=t.n(n),a=t(825),i=t.n(a),l=t(659),c=t.n(l),s=t(56),u=t.n(s),d=t(540),p=t.n(d),f=t(113),m=t.n(f),v=t(646),h={};h.styleTagTransform=m(),h.setAttributes=u(),h.insert=c().bind(null,"head"),h.domAPI=i(),h.insertStyleElement=p(),o()(v.A,h),v.A&&v.A.locals&&v.A.locals}}]);