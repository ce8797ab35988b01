# The discrete random field of Wang, Ou and Tan (ACL 2015), with their later tied features.
# In a pattern, w is a word, c its class, . any token, .{5,8} five to eight of them under one
# weight, ^ the start of the sentence and $ its end.
family: trf-discrete
sets:
  w: [w, ww, www, wwww, ^w, ^ww, ^www, w$, ww$, www$]
  c: [c, cc, ccc, cccc, ^c, ^cc, ^ccc, c$, cc$, ccc$]
  ws: [w.w, w..w, ww.w, w.ww]
  cs: [c.c, c..c, cc.c, c.cc]
  wsh: [w...w, w....w]
  csh: [c...c, c....c]
  cpw: [cw, ccw, cccw]
  tied: ["w.{5,8}w", "^w.{5,7}w", "w.{5,7}w$", "c.{5,8}c", "^c.{5,7}c", "c.{5,7}c$"]
features: [w, c, ws, cs, wsh, csh, tied]
classes: 200
iterations: 20000
rate: 0.000333
hold: 2000
l2: 4.0e-5
average: 10
quick:
  features: [w, c]
  iterations: 1200
  rate: 0.002
  hold: 600
