from offhook.loadtest.processes.child import main

main()
