from fedwear.main import main

main()
