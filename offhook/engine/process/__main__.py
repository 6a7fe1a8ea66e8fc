from offhook.engine.process.child import run_child

run_child()
